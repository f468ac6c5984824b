#include "reader/pack/row_planner.h"

#include "base/wait.h"
#include "reader/cache/shard_cache.h"

namespace mdsio {
namespace {

constexpr std::size_t kRemoteLoads = 32;
constexpr std::uint32_t kLongDocument = 1 << 16;

std::size_t loading_threads(const SampleReader& reader) {
  const auto& streams = reader.cache()->table().streams();
  return std::ranges::any_of(streams, &ShardTable::Stream::remote) ? kRemoteLoads : 1;
}

}  // namespace

RowPlanner::RowPlanner(SampleReader reader, const order::Settings& settings,
                       const order::ShardSizes& documents)
    : reader_(std::move(reader)),
      shuffle_(settings.shuffle),
      key_(order::derive(settings.seed, order::Use::kDocuments)),
      loader_(loading_threads(reader_)) {
  for (const std::vector<std::uint32_t>& stream : documents) {
    for (const std::uint32_t count : stream) own_bounds_.push_back(own_bounds_.back() + count);
    stream_bounds_.push_back(own_bounds_.back());
  }
}

std::uint32_t RowPlanner::add(std::uint32_t stream, std::shared_ptr<const PackedStream> packed,
                              std::vector<PackedShard> shards) {
  const std::uint32_t first = added_bounds_.back();
  added_bounds_.push_back(first + shards.size());
  added_.push_back({stream, std::move(packed), std::move(shards)});
  return first;
}

// The result may run on any thread.
std::function<RowPlanner::Held()> RowPlanner::loader_of(std::uint32_t number) const {
  const std::uint32_t place = order::part_at(added_bounds_, number);
  const Added& added = added_[place];
  return [this, packed = added.packed, stream = added.stream,
          shard = added.shards[number - added_bounds_[place]]] {
    return Held{packed->rows(shard, reader_, stream), stream_bounds_[stream] + shard.first_document,
                order::derive(key_, shard.first_document)};
  };
}

void RowPlanner::take_loaded() {
  const std::lock_guard lock(mutex_);
  for (auto& [shard, held] : loaded_) {
    held_.try_emplace(shard, std::move(held));
    requested_.erase(shard);
  }
  loaded_.clear();
}

void RowPlanner::load(std::span<const SampleRef> rows) {
  if (std::ranges::all_of(rows, [&](const SampleRef& row) { return held_.contains(row.shard); })) {
    return;
  }
  take_loaded();
  std::vector<std::uint32_t> shards;
  for (const SampleRef& row : rows) {
    if (!held_.contains(row.shard)) shards.push_back(row.shard);
  }
  std::ranges::sort(shards);
  shards.erase(std::ranges::unique(shards).begin(), shards.end());
  std::vector<std::optional<Held>> loaded(shards.size());
  blocking([&] {
    parallel_for(shards.size(), std::max(loading_threads(reader_), default_threads()),
                 [&](std::size_t i) { loaded[i] = loader_of(shards[i])(); });
  });
  for (std::size_t i = 0; i < shards.size(); ++i) held_.emplace(shards[i], std::move(*loaded[i]));
}

void RowPlanner::load_ahead() {
  for (const std::uint32_t shard : missing_) {
    if (held_.contains(shard) || !requested_.insert(shard).second) continue;
    loader_.post([this, shard, load = loader_of(shard)] {
      try {
        Held held = load();
        const std::lock_guard lock(mutex_);
        loaded_.emplace_back(shard, std::move(held));
      } catch (const std::exception&) {
        // Ignored: load() tries again when the shard is needed, and throws.
      }
    });
  }
}

const RowPlanner::Block& RowPlanner::block(Held& held, std::uint32_t number,
                                           std::uint64_t pass) const {
  const auto [found, is_new] = held.blocks.try_emplace({number, pass});
  if (!is_new) return found->second;
  // A small stream stays listed through many passes.
  if (pass > 1) held.blocks.erase({number, pass - 2});
  const auto key = shuffle_ ? std::optional(order::derive(held.key, pass)) : std::nullopt;
  found->second = {
      held.rows.lay_out(number, key),
      order::part_at(own_bounds_, held.first_document + held.rows.first_document(number))};
  return found->second;
}

void RowPlanner::plan_row(const SampleRef& row, std::uint64_t pass, std::vector<SampleRef>& refs) {
  Held& held = held_.at(row.shard);
  const std::uint32_t last = held.rows.last_block(row.sample);
  for (std::uint32_t number = held.rows.first_block(row.sample); number <= last; ++number) {
    const Block& block = this->block(held, number, pass);
    for (const order::Segment& segment : block.rows.row(row.sample)) {
      const std::uint64_t document = held.first_document + segment.document;
      std::uint32_t own = block.own_shard;
      if (document >= own_bounds_[own + 1]) own = order::part_at(own_bounds_, document);
      refs.push_back({document, own, static_cast<std::uint32_t>(document - own_bounds_[own])});
      plans_.segments.push_back(segment);
      if (segment.tokens > kLongDocument) plans_.long_tokens += segment.tokens;
    }
  }
  plans_.rows.push_back(plans_.segments.size());
}

bool RowPlanner::next_batch(std::vector<SampleRef>& refs) {
  // The first batch has the machine and the network to itself.
  if (std::exchange(has_begun_, true) && requested_.empty()) load_ahead();
  rows_.clear();
  if (!order_->next_batch(rows_)) return false;
  load(rows_);
  for (std::size_t i = 0; i < rows_.size(); ++i) plan_row(rows_[i], order_->pass_of(i), refs);
  plans_.batches.push_back(plans_.row_count());
  return true;
}

void RowPlanner::translate(const ShardRange& rows, std::vector<ShardRange>& documents) {
  const auto found = held_.find(rows.shard);
  if (found == held_.end()) return missing_.push_back(rows.shard);
  Held& held = found->second;
  held.is_listed = true;
  const std::uint32_t first = held.rows.first_block(rows.begin);
  const std::uint32_t last = held.rows.last_block(rows.end - 1);
  for (auto block = held.blocks.lower_bound({first, 0});
       block != held.blocks.end() && block->first.first <= last; ++block) {
    block->second.is_listed = true;
  }
  const auto document = [&](std::uint32_t block) {
    return held.first_document + held.rows.first_document(block);
  };
  const std::uint64_t end = document(last + 1);
  const std::uint64_t continues_to =
      document(held.rows.last_block(std::max(rows.continues_to, rows.end) - 1) + 1);
  // Runs that are shorter than a block can begin in the same one, and must not begin alike.
  std::uint64_t at = document(first);
  while (at < end) {
    const auto [listed, is_new] = listed_ends_.try_emplace(at, end);
    if (is_new) break;
    at = listed->second;
  }
  while (at < end) {
    const std::uint32_t own = order::part_at(own_bounds_, at);
    const auto within = [&](std::uint64_t number) {
      return static_cast<std::uint32_t>(std::min(number, own_bounds_[own + 1]) - own_bounds_[own]);
    };
    documents.push_back({own, within(at), within(end), within(continues_to)});
    at = own_bounds_[own + 1];
  }
}

ReadAhead RowPlanner::read_ahead() {
  ReadAhead rows = order_->read_ahead();
  if (rows == listed_rows_ && missing_.empty()) return listed_;
  listed_rows_ = std::move(rows);
  listed_ = {};
  listed_ends_.clear();
  missing_.clear();
  take_loaded();
  for (const ShardRange& range : listed_rows_.current) translate(range, listed_.current);
  for (const ShardRange& range : listed_rows_.next) translate(range, listed_.next);
  std::erase_if(held_, [](const auto& held) { return !held.second.is_listed; });
  for (auto& [shard, held] : held_) {
    held.is_listed = false;
    std::erase_if(held.blocks, [](const auto& block) { return !block.second.is_listed; });
    for (auto& [number, block] : held.blocks) block.is_listed = false;
  }
  if (has_begun_) load_ahead();
  return listed_;
}

}  // namespace mdsio
