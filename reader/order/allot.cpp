#include "reader/order/allot.h"

#include <algorithm>
#include <utility>

#include "reader/order/keyed.h"

namespace mdsio::order {

std::vector<std::uint32_t> arrange(const std::vector<std::uint32_t>& sizes,
                                   std::optional<std::uint64_t> key) {
  std::vector<std::pair<std::uint64_t, std::uint32_t>> keyed;
  keyed.reserve(sizes.size());
  for (std::uint32_t shard = 0; shard < sizes.size(); ++shard) {
    if (sizes[shard] > 0) keyed.emplace_back(key ? derive(*key, shard) : 0, shard);
  }
  if (key) std::sort(keyed.begin(), keyed.end());
  std::vector<std::uint32_t> shards(keyed.size());
  std::ranges::transform(keyed, shards.begin(), [](const auto& pair) { return pair.second; });
  return shards;
}

std::vector<std::uint64_t> allot(const std::vector<std::uint32_t>& sizes, std::uint64_t samples,
                                 std::uint64_t draws, std::uint64_t granularity,
                                 std::uint64_t key) {
  std::vector<std::uint64_t> allotted(sizes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) allotted[i] = draws / samples * sizes[i];
  const std::uint64_t rest = draws % samples;
  if (rest == 0) return allotted;

  const std::uint64_t phase = below(scramble(key), samples);
  std::uint64_t seen = 0;
  std::uint64_t given = 0;
  for (const std::uint32_t shard : arrange(sizes, key)) {
    seen += sizes[shard];
    const std::uint64_t share = scale(seen, rest, phase, samples);
    const std::uint64_t grain = std::min<std::uint64_t>(granularity, sizes[shard]);
    const std::uint64_t wanted = share > given ? (share - given + grain / 2) / grain * grain : 0;
    const std::uint64_t open = rest - given;
    const std::uint64_t needed = open - std::min(open, samples - seen);
    const std::uint64_t count =
        std::clamp(wanted, needed, std::min<std::uint64_t>(open, sizes[shard]));
    allotted[shard] += count;
    given += count;
  }
  return allotted;
}

}  // namespace mdsio::order
