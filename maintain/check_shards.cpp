#include "maintain/check_shards.h"

#include <algorithm>
#include <unordered_map>

#include "base/executor.h"
#include "base/text.h"
#include "index/snapshot.h"
#include "reader/shard/scan.h"

namespace mdsio {

ShardOutcome check_one(Store& store, const ShardEntry& shard, const ShardCheck& check) {
  const ShardFile file = ShardFile::in(store, shard);
  try {
    return check(file);
  } catch (const NotFound&) {
    return {cat(file.url(), ": the shard is missing"), true};
  } catch (const CorruptData& error) {
    return {error.what()};
  }
}

std::vector<ShardOutcome> check_shards(Store& store, Index& index, const ShardCheck& check,
                                       const Progress::Listener& on_progress) {
  std::unordered_map<std::string, std::pair<ShardEntry, ShardOutcome>> earlier;
  for (;;) {
    std::vector<ShardOutcome> outcomes(index.shards.size());
    Progress progress(index.samples(), on_progress);
    parallel_for(outcomes.size(), scan_threads(store), [&](std::size_t i) {
      const ShardEntry& shard = index.shards[i];
      const auto known = earlier.find(shard.file().basename);
      const bool is_known = known != earlier.end() && known->second.first == shard;
      outcomes[i] = is_known ? known->second.second : check_one(store, shard, check);
      progress.add(shard.samples);
    });
    if (std::ranges::none_of(outcomes, &ShardOutcome::missing)) return outcomes;
    Index newer = load_existing(store).index;
    bool again = false;
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      const bool is_replaced = i >= newer.shards.size() || newer.shards[i] != index.shards[i];
      again |= outcomes[i].missing && is_replaced;
      earlier[index.shards[i].file().basename] = {index.shards[i], outcomes[i]};
    }
    if (!again) return outcomes;
    index = std::move(newer);
  }
}

std::vector<BadShard> bad_shards(const Index& index, const std::vector<ShardOutcome>& outcomes) {
  std::vector<BadShard> bad;
  std::uint64_t first_sample = 0;
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    const ShardEntry& shard = index.shards[i];
    if (!outcomes[i].problem.empty()) {
      bad.push_back({i, shard.file().basename, first_sample, shard.samples, outcomes[i].problem});
    }
    first_sample += shard.samples;
  }
  return bad;
}

}  // namespace mdsio
