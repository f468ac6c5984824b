// Turns an order of packed rows into the documents that they need, and says how to cut those.
// It holds the lengths of the shards in use, and loads those that come next. Not thread-safe.
//
// Documents are numbered as an order without packing numbers its items.
#pragma once

#include <map>
#include <mutex>
#include <unordered_set>

#include "base/executor.h"
#include "reader/order/order.h"
#include "reader/pack/packed_stream.h"
#include "reader/pack/row_plans.h"

namespace mdsio {

class RowPlanner final : public SampleSource {
 public:
  /// `documents` are those in each of the streams' own shards.
  RowPlanner(SampleReader reader, const order::Settings& settings,
             const order::ShardSizes& documents);

  /// Makes `shards` the next shards of the order, and returns the number of the first.
  std::uint32_t add(std::uint32_t stream, std::shared_ptr<const PackedStream> packed,
                    std::vector<PackedShard> shards);
  /// Call it once, before any of the rest.
  void follow(std::unique_ptr<order::Order> rows) { order_ = std::move(rows); }

  bool next_batch(std::vector<SampleRef>& refs) override;
  /// A shard whose lengths are still on their way is listed by a later call.
  ReadAhead read_ahead() override;
  /// Of the batches since the last call of take_plans().
  const RowPlans& plans() const { return plans_; }
  RowPlans take_plans() { return std::exchange(plans_, {}); }

 private:
  struct Added {
    std::uint32_t stream = 0;
    std::shared_ptr<const PackedStream> packed;
    std::vector<PackedShard> shards;
  };
  struct Block {
    order::BlockRows rows;
    std::uint32_t own_shard = 0;  // Of its first document.
    bool is_listed = false;
  };
  struct Held {
    order::ShardRows rows;
    std::uint64_t first_document = 0;  // Counted through the streams.
    std::uint64_t key = 0;
    std::map<std::pair<std::uint32_t, std::uint64_t>, Block> blocks{};  // By number and pass.
    bool is_listed = false;
  };

  std::function<Held()> loader_of(std::uint32_t shard) const;
  void take_loaded();
  void load(std::span<const SampleRef> rows);
  void load_ahead();
  const Block& block(Held& held, std::uint32_t number, std::uint64_t pass) const;
  void plan_row(const SampleRef& row, std::uint64_t pass, std::vector<SampleRef>& refs);
  void translate(const ShardRange& rows, std::vector<ShardRange>& documents);

  const SampleReader reader_;
  const bool shuffle_;
  const std::uint64_t key_;
  std::vector<std::uint64_t> own_bounds_{0}, stream_bounds_{0};  // In documents.
  std::vector<Added> added_;
  std::vector<std::uint64_t> added_bounds_{0};  // In the order's shards.
  std::unique_ptr<order::Order> order_;
  std::vector<SampleRef> rows_;
  RowPlans plans_;
  std::unordered_map<std::uint32_t, Held> held_;

  ReadAhead listed_rows_, listed_;
  std::unordered_map<std::uint64_t, std::uint64_t> listed_ends_;  // By first document.
  std::vector<std::uint32_t> missing_;  // The listed shards that were not held.
  std::unordered_set<std::uint32_t> requested_;
  bool has_begun_ = false;

  std::mutex mutex_;
  std::vector<std::pair<std::uint32_t, Held>> loaded_;  // Guarded by it.
  TaskGroup loader_;                                    // Last, so that it ends first.
};

}  // namespace mdsio
