#include "store/stat_all.h"

#include <algorithm>

#include "base/executor.h"

namespace mdsio {
namespace {

constexpr std::size_t kThreads = 16;
// Above this many keys, list instead. A page has 1,000 objects, but may include unwanted ones.
constexpr std::size_t kMaxSingleRequests = 1000;

}  // namespace

std::vector<std::optional<ObjectInfo>> stat_all(Store& store, std::span<const std::string> keys) {
  std::vector<std::optional<ObjectInfo>> infos(keys.size());
  const bool local = store.local_path({}).has_value();
  if (local || keys.size() <= kMaxSingleRequests) {
    parallel_for(keys.size(), local ? std::min(default_threads(), kThreads) : kThreads,
                 [&](std::size_t i) { infos[i] = store.stat(keys[i]); });
    return infos;
  }
  const auto [first, last] = std::ranges::minmax(keys);
  const std::string prefix(first.begin(), std::ranges::mismatch(first, last).in1);
  const std::vector<ObjectInfo> listed = store.list(prefix);
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const auto found = std::ranges::lower_bound(listed, keys[i], {}, &ObjectInfo::key);
    if (found != listed.end() && found->key == keys[i]) infos[i] = *found;
  }
  return infos;
}

}  // namespace mdsio
