// Finds and reads the parts of a merge.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include <mdsio/index.h>
#include <mdsio/merge.h>

namespace mdsio {

struct Part {
  std::string folder;  ///< Relative to the root.
  Index index;         ///< With the names of its shards relative to the root.
};

struct FoundParts {
  std::vector<Part> parts;
  /// Folders outside every part that hold a shard which the root's index does not name.
  std::vector<std::string> incomplete;
  /// The sizes of the files that were listed.
  std::unordered_map<std::string, std::uint64_t> sizes;
};

/// No part lies within another, and each part's shards exist with the right size.
/// With `options.copy` this copies parts to the root. `merged` is the root's index.
FoundParts find_parts(const std::shared_ptr<Store>& root, const Index& merged,
                      const MergeOptions& options);

}  // namespace mdsio
