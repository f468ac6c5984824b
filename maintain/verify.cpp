#include <algorithm>
#include <unordered_map>

#include <mdsio/verify.h>
#include <mdsio/warning.h>

#include "base/executor.h"
#include "base/progress.h"
#include "base/text.h"
#include "index/report.h"
#include "index/snapshot.h"
#include "reader/shard/scan.h"

namespace mdsio {
namespace {

struct Outcome {
  std::string problem;
  bool missing = false;
  std::uint64_t pieces = 0;
};

Outcome check(Store& store, const ShardEntry& shard, bool quick) {
  const ShardFile file = ShardFile::in(store, shard);
  try {
    file.stat();
    return {.pieces = quick ? 0 : verify_shard(file)};
  } catch (const NotFound&) {
    return {cat(file.url(), ": the shard is missing"), true};
  } catch (const CorruptData& error) {
    return {error.what()};
  }
}

using Checked = std::unordered_map<std::string, std::pair<ShardEntry, Outcome>>;

std::vector<Outcome> check_all(Store& store, const Index& index, const VerifyOptions& options,
                               const Checked& earlier) {
  std::vector<Outcome> outcomes(index.shards.size());
  Progress progress(index.samples(), options.on_progress);
  parallel_for(outcomes.size(), scan_threads(store), [&](std::size_t i) {
    const ShardEntry& shard = index.shards[i];
    const auto known = earlier.find(shard.file().basename);
    const bool is_known = known != earlier.end() && known->second.first == shard;
    outcomes[i] = is_known ? known->second.second : check(store, shard, options.quick);
    progress.add(shard.samples);
  });
  return outcomes;
}

VerifyResult sum_up(const Index& index, const std::vector<Outcome>& outcomes) {
  VerifyResult result{.revision = index.state.revision, .shards = index.shards.size()};
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    const ShardEntry& shard = index.shards[i];
    if (!outcomes[i].problem.empty()) {
      result.bad.push_back(
          {i, shard.file().basename, result.samples, shard.samples, outcomes[i].problem});
    }
    result.samples += shard.samples;
    result.bytes += shard.file().bytes;
    result.pieces += outcomes[i].pieces;
    if (!has_hash(shard)) ++result.unhashed_shards;
  }
  return result;
}

void warn_of_missing_side_files(Store& store, const IndexState& state) {
  for (const std::string& file : side_files(state)) {
    if (store.stat(file)) continue;
    warn(cat(store.url(file), ": this file of rejects or of ingested inputs is missing"));
  }
}

}  // namespace

// A shard that was replaced and collected meanwhile is no damage: its successor is checked instead.
VerifyResult verify(const Location& dataset, const VerifyOptions& options) {
  const auto store = dataset.open(options.storage);
  Index index = load_existing(*store).index;
  warn_of_missing_side_files(*store, index.state);
  for (Checked earlier;;) {
    const auto outcomes = check_all(*store, index, options, earlier);
    if (std::ranges::none_of(outcomes, &Outcome::missing)) return sum_up(index, outcomes);
    Index newer = load_existing(*store).index;
    bool again = false;
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      const bool is_replaced = i >= newer.shards.size() || newer.shards[i] != index.shards[i];
      again |= outcomes[i].missing && is_replaced;
      earlier[index.shards[i].file().basename] = {index.shards[i], outcomes[i]};
    }
    if (!again) return sum_up(index, outcomes);
    index = std::move(newer);
  }
}

}  // namespace mdsio
