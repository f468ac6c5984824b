#include <mutex>
#include <set>

#include <mdsio/count_tokens.h>

#include "base/executor.h"
#include "base/wait.h"
#include "reader/epoch/open_stream.h"
#include "reader/shard/scan.h"

namespace mdsio {
namespace {

/// The counts of so many shards are stored at a time, which is all that a failure can lose.
constexpr std::size_t kShardsInRound = 1024;

/// Calls `work` for the shards that `needs_it`, some at a time.
void in_groups(const TokenColumn& column, const std::function<bool(std::uint32_t)>& needs_it,
               const std::function<void(std::span<const std::uint32_t>)>& work) {
  std::vector<std::uint32_t> shards;
  for (std::uint32_t i = 0; i < column.shards(); ++i) {
    const std::uint32_t samples = column.covered(i);
    if (samples > 0 && samples == column.entry(i).samples && needs_it(i)) shards.push_back(i);
  }
  for (std::size_t at = 0; at < shards.size(); at += kShardsInRound) {
    work(std::span(shards).subspan(at, std::min(kShardsInRound, shards.size() - at)));
  }
}

class Counter {
 public:
  Counter(const Location& dataset, const Pack& pack, const CountOptions& options)
      : pack_(pack),
        options_(options),
        stream_({.remote = dataset, .storage_options = options.storage, .view = options.view},
                packed_columns(pack)),
        store_(*stream_.source().store),
        reader_({stream_.source()}, {.columns = packed_columns(pack)}) {
    stream_.coverage().warn();
  }

  CountResult run() {
    count_samples(open_column());
    if (pack_.method != Pack::Method::kConcat || stream_.view()) count_rows(open_column());
    const PackedStream packed(open_column(), {.columns = packed_columns(pack_)}, options_.view,
                              [] { return false; });
    CountResult result{.counted = counted_.size(), .documents = stream_.size()};
    for (const PackedShard& shard : packed.shards(0, stream_.size())) {
      ++result.shards;
      result.tokens += shard.tokens;
      result.rows += shard.rows;
    }
    return result;
  }

 private:
  TokenColumn open_column() const {
    return {pack_, stream_.source(), stream_.version().samples, stream_.view(),
            stream_.version().view};
  }

  /// Calls `count` with each place in `shards`, in parallel.
  std::vector<ShardCount> count_each(const TokenColumn& column,
                                     std::span<const std::uint32_t> shards,
                                     const std::function<ShardCount(std::size_t)>& count) {
    std::vector<ShardCount> counts(shards.size());
    parallel_for(shards.size(), scan_threads(store_), [&](std::size_t i) {
      counts[i] = count(i);
      counts[i].shard = identity_of(column.entry(shards[i]));
      const std::lock_guard lock(mutex_);
      counted_.insert(shards[i]);
      done_ += column.covered(shards[i]);
      if (options_.on_progress) options_.on_progress(done_, stream_.version().samples);
    });
    return counts;
  }

  /// The totals of all samples, and their lengths where only a scan tells those.
  void count_samples(const TokenColumn& column) {
    const Pack all{pack_.column};
    const auto needs_it = [&](std::uint32_t i) {
      return options_.replace || column.needs_scan(i) || !column.total(i);
    };
    in_groups(column, needs_it, [&](std::span<const std::uint32_t> shards) {
      std::vector<std::string> encoded(shards.size());
      std::vector<ShardCount> counts = count_each(column, shards, [&](std::size_t i) {
        const bool scans = options_.replace || column.needs_scan(shards[i]);
        const std::vector<std::uint32_t> lengths =
            scans ? column.scan(shards[i]) : column.sample_lengths(shards[i], reader_, 0);
        if (scans) order::encode_lengths(lengths, encoded[i]);
        return count_documents(all, lengths);
      });
      store_lengths(store_, encoded, counts);
      CountTable::add(store_, column.table_name(all, false), counts);
    });
  }

  /// Those of the view's documents, or of best_fit.
  void count_rows(const TokenColumn& column) {
    done_ = 0;
    const std::string name = column.table_name(pack_, true);
    const CountTable known = options_.replace ? CountTable() : CountTable::load(store_, name);
    const auto needs_it = [&](std::uint32_t i) { return known.find(column.entry(i)) == nullptr; };
    in_groups(column, needs_it, [&](std::span<const std::uint32_t> shards) {
      const auto count = [&](std::size_t i) {
        return count_documents(
            pack_, column.documents(shards[i], column.sample_lengths(shards[i], reader_, 0)));
      };
      CountTable::add(store_, name, count_each(column, shards, count));
    });
  }

  const Pack& pack_;
  const CountOptions& options_;
  const OpenStream stream_;
  Store& store_;
  const SampleReader reader_;
  std::mutex mutex_;  // Guards the next two.
  std::set<std::uint32_t> counted_;
  std::uint64_t done_ = 0;
};

}  // namespace

CountResult count_tokens(const Location& dataset, const Pack& pack, const CountOptions& options) {
  check_pack(pack);
  CountResult result;
  blocking([&] { result = Counter(dataset, pack, options).run(); });
  return result;
}

}  // namespace mdsio
