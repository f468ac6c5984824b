#include "maintain/carrier.h"

#include "base/executor.h"
#include "index/column_groups.h"
#include "index/view_files.h"

namespace mdsio {
namespace {

constexpr std::size_t kShardsAtOnce = 4, kBitmapsAtOnce = 32;

// The samples that `plan` drops, by their numbers in `shards`.
std::vector<SampleRange> dropped_by(std::span<const Replacement> plan,
                                    std::span<const ShardEntry> shards) {
  std::vector<SampleRange> dropped;
  std::uint64_t first = 0;
  std::size_t shard = 0;
  for (const Replacement& replacement : plan) {
    while (shard < replacement.begin) first += shards[shard++].samples;
    for (const auto& [begin, end] : replacement.dropped) {
      dropped.push_back({first + begin, first + end});
    }
  }
  return dropped;
}

// Gives the bitmaps of some shards in their order, and fetches several at a time.
class BitmapQueue {
 public:
  BitmapQueue(Store& store, const ViewTable& table, std::span<const Replacement> plan)
      : store_(store), table_(table) {
    for (const Replacement& replacement : plan) {
      const std::size_t end = std::min(replacement.end, table.entries.size());
      for (std::size_t shard = replacement.begin; shard < end; ++shard) shards_.push_back(shard);
    }
  }

  Bitmap next() {
    if (taken_ % kBitmapsAtOnce == 0) {
      loaded_.resize(std::min(kBitmapsAtOnce, shards_.size() - taken_));
      parallel_for(loaded_.size(), store_.local_path({}) ? 1 : loaded_.size(), [&](std::size_t i) {
        loaded_[i] = load_bitmap(store_, table_, shards_[taken_ + i]);
      });
    }
    return std::move(loaded_[taken_++ % kBitmapsAtOnce]);
  }

 private:
  Store& store_;
  const ViewTable& table_;
  std::vector<std::size_t> shards_;
  std::vector<Bitmap> loaded_;
  std::size_t taken_ = 0;
};

// Cuts the bits of the `count` first shards that `replacement` replaces for its new shards.
void cut_anew(BitmapQueue& old, std::size_t count, const Replacement& replacement,
              ViewBuilder& builder) {
  auto dropped = replacement.dropped.begin();
  auto shard = replacement.shards.begin();
  std::uint64_t number = 0;
  Bitmap bits;
  for (; count > 0; --count) {
    const Bitmap source = old.next();
    for (std::uint64_t i = 0; i < source.size(); ++i, ++number) {
      if (dropped != replacement.dropped.end() && dropped->end <= number) ++dropped;
      if (dropped != replacement.dropped.end() && number >= dropped->begin) continue;
      bits.push_back(source[i]);
      if (bits.size() < shard->samples) continue;
      builder.add(std::exchange(bits, {}));
      ++shard;
    }
  }
  if (bits.size() != 0) builder.add(bits);
}

}  // namespace

void Carrier::carry(std::span<const Replacement> plan, IndexEdit& edit) {
  std::vector<std::string> reused;
  for (const auto& [old, shards] : rewritten_) {
    for (const ShardEntry& shard : shards) reused.push_back(shard.file().basename);
  }
  if (!reused.empty()) check_not_collected(*store_, edit.index, gc_revision_, reused);
  const std::vector<SampleRange> dropped = dropped_by(plan, edit.index.shards);
  for (ColumnGroup& group : edit.index.state.groups) carry(group, dropped, edit);
  for (auto& [name, view] : edit.index.state.views) carry(view, plan, edit);
}

void Carrier::carry(StoredView& view, std::span<const Replacement> plan, IndexEdit& edit) const {
  const ViewTable table = load_view(*store_, view, edit.index.shards);
  const std::size_t size = table.entries.size();
  if (plan.front().begin >= size) return;
  BitmapQueue old(*store_, table, plan);
  ViewBuilder builder(table.files);
  std::size_t next = 0;
  for (const Replacement& replacement : plan) {
    if (replacement.begin >= size) break;
    while (next < replacement.begin) builder.add(table.entries[next++]);
    next = std::min(replacement.end, size);
    cut_anew(old, next - replacement.begin, replacement, builder);
  }
  while (next < size) builder.add(table.entries[next++]);
  edit.retire(view.file);
  for (const std::string& file : builder.drop_unused_files()) edit.retire(file);
  builder.finish(*store_, view);
}

void Carrier::carry(ColumnGroup& group, std::span<const SampleRange> dropped, IndexEdit& edit) {
  if (dropped.empty() || dropped.front().begin >= group.covered) return;
  const std::vector<ShardEntry> shards = load_group(*store_, group);
  std::vector<Replacement> plan = plan_deletion(shards, dropped);
  parallel_for(plan.size(), kShardsAtOnce, [&](std::size_t i) {
    const ShardEntry& old = shards[plan[i].begin];
    const auto known = rewritten_.find(old.file().basename);
    plan[i].shards =
        known != rewritten_.end() ? known->second : rewrite_shards(store_, {&old, 1}, plan[i]);
  });
  for (const Replacement& replacement : plan) {
    rewritten_[shards[replacement.begin].file().basename] = replacement.shards;
  }
  edit.retire(group.file);
  store_group(*store_, group, replace_shards(shards, plan, edit));
}

}  // namespace mdsio
