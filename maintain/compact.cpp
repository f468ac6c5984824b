#include <algorithm>
#include <map>

#include <mdsio/rewrite.h>

#include "base/executor.h"
#include "format/layout.h"
#include "index/names.h"
#include "maintain/rewriter.h"
#include "reader/shard/scan.h"
#include "writer/shard_writer.h"

namespace mdsio {
namespace {

using Config = std::shared_ptr<const ShardConfig>;

// Chooses the shards to rewrite.
class Planner {
 public:
  Planner(const Rewriter& rewriter, const CompactOptions& options)
      : rewriter_(rewriter), options_(options), shards_(rewriter.base().shards) {
    for (const ShardEntry& shard : shards_) last_in_[folder(shard)] = shard.config.get();
    for (const ShardEntry& shard : shards_) targets_.push_back(target_for(shard));
  }

  // Neighbours that are both rewritten share one replacement, so only its last shard is short.
  std::vector<Replacement> plan() {
    std::vector<char> stale(shards_.size());
    parallel_for(shards_.size(), options_.compression ? scan_threads(rewriter_.store()) : 1,
                 [&](std::size_t i) { stale[i] = static_cast<char>(is_stale(i)); });
    std::vector<Replacement> plan;
    for (std::size_t begin = 0, end = 0; begin < shards_.size(); begin = end) {
      end = end_of_group(begin);
      if (end == begin + 1 && stale[begin] == 0) continue;
      rewriter_.check_own(shards_[begin]);
      if (plan.empty() || plan.back().end != begin || !may_join(begin - 1, begin)) {
        plan.push_back(
            {.begin = begin, .config = targets_[begin], .piece_size = options_.piece_size});
      }
      plan.back().end = end;
    }
    if (!shards_.empty() && !last_in_.contains("")) rewriter_.check_own(shards_.front());
    return plan;
  }

 private:
  static std::string_view folder(const ShardEntry& shard) {
    return folder_of(shard.file().basename);
  }

  // The columns of `shard`, with the settings asked for or else those of its folder's last shard.
  Config target_for(const ShardEntry& shard) {
    const ShardConfig* last = last_in_.at(folder(shard));
    Config& target = known_targets_[{last, shard.config.get()}];
    if (target) return target;
    ShardConfig config = *last;
    config.schema = shard.config->schema;
    // If the writer had no limit, use the default instead of joining shards up to 4 GiB.
    config.size_limit = config.size_limit.value_or(kDefaultSizeLimit);
    target = resolve_config({.compression = options_.compression,
                             .hashes = options_.hashes,
                             .size_limit = options_.size_limit},
                            &config);
    return target;
  }

  std::uint64_t limit(std::size_t i) const {
    return targets_[i]->size_limit.value_or(kMaxShardBytes);
  }

  bool is_stale(std::size_t i) const {
    const ShardEntry& shard = shards_[i];
    if (options_.hashes && shard.config->hashes != targets_[i]->hashes) return true;
    if (options_.size_limit && shard.samples > 1 && shard.raw.bytes > limit(i)) return true;
    if (options_.piece_size && resolve_piece_size(options_.piece_size, *targets_[i], nullptr) !=
                                   shard.piece_size.value_or(kPieceSize)) {
      return true;
    }
    if (!options_.compression) return false;
    const Codec has = Codec::parse(shard.config->compression);
    const Codec wanted = Codec::parse(*options_.compression);
    if (has.kind != wanted.kind || has.level != wanted.level) return true;
    return writes_pieces(wanted) && !ShardFile::in(rewriter_.store(), shard).read_piece_table();
  }

  bool may_join(std::size_t a, std::size_t b) const {
    return folder(shards_[a]) == folder(shards_[b]) &&
           (targets_[a] == targets_[b] || targets_[a]->schema == targets_[b]->schema);
  }

  std::uint64_t overhead(const ShardConfig& config) {
    std::uint64_t& size = overheads_[&config];
    if (size == 0) size = offset_position(1) + config_json(config).size();
    return size;
  }

  // The end of the shards from `begin` on that fit into one.
  std::size_t end_of_group(std::size_t begin) {
    std::uint64_t size = overhead(*targets_[begin]);
    std::size_t end = begin;
    for (; end < shards_.size() && may_join(begin, end); ++end) {
      const ShardEntry& shard = shards_[end];
      size += shard.raw.bytes - std::min(shard.raw.bytes, overhead(*shard.config));
      if (size > limit(begin)) break;
    }
    return std::max(end, begin + 1);
  }

  const Rewriter& rewriter_;
  const CompactOptions& options_;
  const std::vector<ShardEntry>& shards_;
  std::map<std::string_view, const ShardConfig*> last_in_;
  std::map<std::pair<const ShardConfig*, const ShardConfig*>, Config> known_targets_;
  std::map<const ShardConfig*, std::uint64_t> overheads_;
  std::vector<Config> targets_;
};

// An append has filled the last shard that `last` replaces. That shard stays as the append wrote
// it, so its old samples are removed from the end of `last`.
void leave_tail(Rewriter& rewriter, Replacement& last) {
  std::uint64_t surplus = rewriter.base().shards[--last.end].samples;
  while (surplus != 0) {
    const ShardEntry shard = std::move(last.shards.back());
    last.shards.pop_back();
    const std::uint64_t dropped = std::min(surplus, shard.samples);
    surplus -= dropped;
    const Replacement shorter{.begin = last.begin + last.shards.size(),
                              .config = last.config,
                              .dropped = {{shard.samples - dropped, shard.samples}}};
    std::ranges::move(rewriter.rewrite({&shard, 1}, shorter), std::back_inserter(last.shards));
  }
}

}  // namespace

RewriteResult compact(const Location& dataset, const CompactOptions& options) {
  Rewriter rewriter(dataset, options.storage, "compact", options.dry_run);
  return rewriter.run(
      Planner(rewriter, options).plan(), options.on_progress,
      [&](Replacement& last, const Index& /*index*/) { leave_tail(rewriter, last); }, false);
}

}  // namespace mdsio
