#include "maintain/rewriter.h"

#include <algorithm>
#include <unordered_set>

#include "base/executor.h"
#include "base/text.h"
#include "format/decode.h"
#include "index/column_groups.h"
#include "index/commit.h"
#include "index/names.h"
#include "maintain/carrier.h"
#include "maintain/ranges.h"
#include "reader/shard/dataset_scanner.h"
#include "reader/shard/shard_file.h"
#include "store/access.h"
#include "writer/shard_writer.h"

namespace mdsio {
namespace {

// Each replacement holds a few shards in memory, and compresses on every core.
constexpr std::size_t kReplacementsAtOnce = 2;
constexpr std::size_t kSmallReplacementsAtOnce = 8;
constexpr std::uint64_t kSmallBytes = 16 << 20;

std::span<const ShardEntry> sources_of(const Replacement& replacement, const Index& index) {
  return std::span(index.shards).subspan(replacement.begin, replacement.end - replacement.begin);
}

std::uint64_t count_samples(std::span<const ShardEntry> shards) {
  std::uint64_t count = 0;
  for (const ShardEntry& shard : shards) count += shard.samples;
  return count;
}

void add_to(RewriteResult& result, const Replacement& replacement, const Index& index) {
  for (const ShardEntry& shard : sources_of(replacement, index)) {
    ++result.old_shards;
    result.old_bytes += shard.file().bytes;
  }
  for (const ShardEntry& shard : replacement.shards) {
    ++result.new_shards;
    result.new_bytes += shard.file().bytes;
  }
  result.deleted += count_below(replacement.dropped);
}

}  // namespace

std::vector<Replacement> plan_deletion(std::span<const ShardEntry> shards,
                                       std::span<const SampleRange> ranges) {
  std::vector<Replacement> plan;
  std::uint64_t first = 0;
  for (std::size_t i = 0; i < shards.size() && !ranges.empty(); ++i) {
    const std::uint64_t end = first + shards[i].samples;
    Replacement replacement{.begin = i, .end = i + 1, .config = shards[i].config};
    while (first != end && !ranges.empty() && ranges.front().begin < end) {
      const SampleRange& range = ranges.front();
      replacement.dropped.push_back(
          {std::max(range.begin, first) - first, std::min(range.end, end) - first});
      if (range.end > end) break;
      ranges = ranges.subspan(1);
    }
    first = end;
    if (!replacement.dropped.empty()) plan.push_back(std::move(replacement));
  }
  return plan;
}

std::vector<ShardEntry> rewrite_shards(const std::shared_ptr<Store>& store,
                                       std::span<const ShardEntry> sources, const Replacement& how,
                                       Progress* progress) {
  const std::uint64_t samples = count_samples(sources);
  // Nothing is read, so that a damaged or missing shard can be deleted.
  if (count_below(how.dropped) == samples) {
    if (progress != nullptr) progress->add(samples);
    return {};
  }
  const bool is_added = folder_of(sources.front().file().basename) == kHiddenFolder;
  ShardWriter shard_writer(
      is_added ? substore(store, kHiddenFolder) : store,
      {.config = how.config,
       .piece_size = resolve_piece_size(how.piece_size, *how.config, &sources.back()),
       .first_number = how.begin});
  DatasetScanner scanner(*store, sources, samples);
  auto dropped = how.dropped.begin();
  while (const auto group = scanner.next()) {
    // Damage that no hash has ruled out must not get a valid hash in the new shard.
    const bool checks_values = !has_hash(*group->shard);
    const ShardFile file{.store = store, .entry = *group->shard};
    for (std::size_t i = 0; i < group->size(); ++i) {
      const std::uint64_t number = group->first + i;
      if (dropped != how.dropped.end() && dropped->end <= number) ++dropped;
      if (dropped != how.dropped.end() && number >= dropped->begin) continue;
      const Bytes sample = (*group)[i];
      if (checks_values)
        file.with_context([&] { check_sample(file.entry.config->schema, sample); });
      shard_writer.append(sample);
    }
    if (progress != nullptr) progress->add(group->size());
  }
  return is_added ? in_hidden_folder(shard_writer.take_all()) : shard_writer.take_all();
}

std::vector<ShardEntry> replace_shards(std::span<const ShardEntry> shards,
                                       std::span<const Replacement> plan, IndexEdit& edit) {
  std::vector<ShardEntry> result;
  std::size_t next = 0;
  for (const Replacement& replacement : plan) {
    while (next < replacement.begin) result.push_back(shards[next++]);
    while (next < replacement.end) edit.retire(shards[next++].file().basename);
    result.insert(result.end(), replacement.shards.begin(), replacement.shards.end());
  }
  while (next < shards.size()) result.push_back(shards[next++]);
  return result;
}

Rewriter::Rewriter(const Location& dataset, const StorageOptions& storage, std::string operation,
                   bool dry_run)
    : store_(dataset.open(storage)),
      operation_(std::move(operation)),
      dry_run_(dry_run),
      snapshot_(load_existing(*store_)),
      base_(snapshot_.index) {
  check_index_writable(*store_, base_);
}

Rewriter::~Rewriter() { remove_unpublished(*store_, unpublished_); }

void Rewriter::check_own(const ShardEntry& shard) const {
  const std::string_view folder = folder_of(shard.file().basename);
  if (folder.empty()) return;
  throw InvalidArgument(cat(store_->url(shard.file().basename),
                            ": this shard belongs to a part of the merge. Run `mds ", operation_,
                            "` on ", store_->url(folder), ", and then mds-merge-index again"));
}

void Rewriter::check_lineage(const Index& index, const std::string& lineage) const {
  if (index.state.lineage == lineage) return;
  std::string cause = "another tool changed the index";
  const auto& log = index.state.log;
  for (std::size_t i = 1; i < log.size(); ++i) {
    if (log[i - 1].lineage != lineage) continue;
    cause = cat("revision ", log[i].revision, " (", printable(log[i].operation),
                ") began a new lineage");
  }
  throw Conflict(cat(store_->url(), ": ", cause, ", in which samples may have other numbers. This ",
                     operation_, " changed nothing; `mds log` shows what did"));
}

std::vector<ShardEntry> Rewriter::rewrite(std::span<const ShardEntry> sources,
                                          const Replacement& how, Progress* progress) {
  auto shards = rewrite_shards(store_, sources, how, progress);
  const std::lock_guard lock(mutex_);
  unpublished_.insert(unpublished_.end(), shards.begin(), shards.end());
  return shards;
}

// Appends an empty shard, which appenders then fill instead of the one before it.
void Rewriter::add_fence() {
  const auto& shards = snapshot_.index.shards;
  ShardWriter shard_writer(
      store_, {.config = shards.back().config,
               .piece_size = resolve_piece_size({}, *shards.back().config, &shards.back()),
               .first_number = shards.size()});
  shard_writer.open_shard();
  const ShardEntry& fence = fence_.emplace(shard_writer.take_all().at(0));
  const std::string& file = fence.file().basename;
  commit(*store_, snapshot_, "append", [&](IndexEdit& edit) {
    check_lineage(edit.index, base_.state.lineage);
    check_not_collected(*store_, edit.index, base_.state.gc_revision, {&file, 1});
    edit.index.shards.push_back(fence);
    return true;
  });
}

// False if `last`, the last shard to be replaced, is no longer in its place. Within a lineage no
// other one can have changed.
bool Rewriter::try_commit(std::span<const Replacement> plan, const ShardEntry& last,
                          Carrier& carrier) {
  std::vector<std::string> files;
  for (const Replacement& replacement : plan) {
    for (const ShardEntry& shard : replacement.shards) files.push_back(shard.file().basename);
  }
  const std::vector<ShardEntry> before = unpublished_;
  const std::unordered_set<std::string_view> named(files.begin(), files.end());
  std::erase_if(unpublished_,
                [&](const ShardEntry& shard) { return named.contains(shard.file().basename); });
  const Change change = [&](IndexEdit& edit) {
    check_lineage(edit.index, base_.state.lineage);
    check_not_collected(*store_, edit.index, base_.state.gc_revision, files);
    if (edit.index.shards.at(plan.back().end - 1) != last) return false;
    carrier.carry(plan, edit);
    edit.index.shards = replace_shards(edit.index.shards, plan, edit);
    if (fence_ && std::erase(edit.index.shards, *fence_) != 0) edit.retire(fence_->file().basename);
    edit.new_lineage = true;
    return true;
  };
  const auto count_as_unpublished = [&] { unpublished_ = before; };
  if (commit(*store_, snapshot_, operation_, change, count_as_unpublished)) return true;
  // That comes from a newer index, so no earlier attempt can still succeed.
  count_as_unpublished();
  return false;
}

// 1. Store the new shards.
// 2. Commit them, if the lineage and the shards that they replace are still there.
// 3. If an append has filled the last of those meanwhile, call `rebase` and go to 2.
RewriteResult Rewriter::run(std::vector<Replacement> plan, const Progress::Listener& on_progress,
                            const Rebase& rebase, bool fence) {
  std::uint64_t total = 0;
  std::uint64_t largest = 0;
  for (const Replacement& replacement : plan) {
    std::uint64_t bytes = 0;
    for (const ShardEntry& shard : sources_of(replacement, base_)) bytes += shard.raw.bytes;
    largest = std::max(largest, bytes);
    total += count_samples(sources_of(replacement, base_));
  }
  Index before = base_;
  if (!dry_run_ && !plan.empty()) {
    store_->check_writable(false);
    Progress progress(total, on_progress);
    parallel_for(plan.size(),
                 largest > kSmallBytes ? kReplacementsAtOnce : kSmallReplacementsAtOnce,
                 [&](std::size_t i) {
                   plan[i].shards = rewrite(sources_of(plan[i], base_), plan[i], &progress);
                 });
    Carrier carrier(store_, base_.state.gc_revision);
    for (bool lost = false; !plan.empty(); lost = true) {
      if (try_commit(plan, before.shards[plan.back().end - 1], carrier)) break;
      if (lost && fence && !fence_) add_fence();
      before = snapshot_.index;
      rebase(plan.back(), before);
      if (plan.back().begin == plan.back().end) plan.pop_back();
    }
  }
  RewriteResult result{.revision = snapshot_.index.state.revision};
  for (const Replacement& replacement : plan) add_to(result, replacement, before);
  result.samples = snapshot_.index.samples() - (dry_run_ ? result.deleted : 0);
  return result;
}

}  // namespace mdsio
