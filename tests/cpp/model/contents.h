// What the model test knows of a dataset, and how it finds that on the disk.
#pragma once

#include <array>
#include <compare>
#include <filesystem>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>

#include <mdsio/sample.h>

#include "tests/cpp/support/ids.h"

namespace mdsio::test {

/// A promise was broken.
struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The model of one revision.
struct Revision {
  Ids ids;
  std::map<std::string, std::uint64_t> jobs;
  /// The ids that the one view has judged, and those that have the one added column.
  std::optional<Ids> viewed, doubled;
  auto operator<=>(const Revision&) const = default;
};

/// The model of one dataset.
struct Contents : Revision {
  bool exists = false;
  std::map<std::string, Revision> tags;
  auto operator<=>(const Contents&) const = default;
};

/// The root, and two parts below it.
inline constexpr std::array<std::string_view, 3> kFolders = {"data", "data/a", "data/b"};
using State = std::array<Contents, kFolders.size()>;

std::string text_of(std::int64_t id);
/// Throws Violation if the sample's text is not that of its id.
std::int64_t id_of(const Sample& sample);
inline constexpr const char* kViewRule = "id % 3 != 0";

std::string describe(const Ids& ids);
std::string describe(const Contents& contents);
/// Reads every shard and bitmap, also of the tags. Throws Violation for any damage.
Contents observe(const std::filesystem::path& folder);

}  // namespace mdsio::test
