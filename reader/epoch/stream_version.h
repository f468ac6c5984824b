// Names what a stream holds, in any copy of the data. A plain value.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "index/snapshot.h"

namespace mdsio {

struct StreamVersion : DatasetVersion {
  static constexpr std::uint64_t kFullScale = 1024;

  std::string view;  ///< The id of the stream's view, if it has one.
  /// The bytes that are read of a sample, in 1,024ths of those in its own shard. Added columns
  /// change it, and the order goes by it.
  std::uint64_t scale = kFullScale;
  /// The ids of the groups of added columns that are read. A checkpoint leaves them open, so that
  /// it can be resumed with other columns.
  std::optional<std::vector<std::string>> groups;

  bool operator==(const StreamVersion&) const = default;
};

}  // namespace mdsio
