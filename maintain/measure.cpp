#include "maintain/measure.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include <mdsio/dataset.h>

#include "base/executor.h"
#include "base/random.h"
#include "base/text.h"
#include "base/wait.h"
#include "format/codec.h"
#include "index/snapshot.h"
#include "store/access.h"

namespace mdsio {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kProbeThreads = 8;
constexpr std::size_t kProbeShards = 64;
constexpr std::uint64_t kProbeBytes = 32 << 20;  // Per shard.

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

class TemporaryCache {
 public:
  TemporaryCache() = default;
  TemporaryCache(const TemporaryCache&) = delete;
  TemporaryCache& operator=(const TemporaryCache&) = delete;
  ~TemporaryCache() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  const fs::path path = fs::temp_directory_path() / ("mdsio-bench-" + random_token(12));
};

Rate probe_store(Store& store, const std::vector<ShardEntry>& shards, double seconds) {
  const Stopwatch watch;
  std::atomic<std::uint64_t> bytes = 0;
  parallel_for(std::min(shards.size(), kProbeShards), kProbeThreads, [&](std::size_t i) {
    if (i >= kProbeThreads && watch.seconds() > seconds) return;
    store.read(shards[i].file().basename, {0, kProbeBytes},
               [&](std::uint64_t /*offset*/, Bytes part) { bytes += part.size(); });
  });
  return {bytes, watch.seconds()};
}

Rate probe_codec(Store& store, const ShardEntry& shard) {
  if (!shard.zip) return {};
  const Buffer start =
      read_range(store, shard.zip->basename, {0, std::min(shard.zip->bytes, kProbeBytes)});
  Rate rate;
  const auto decompressor =
      make_decompressor(Codec::parse(shard.config->compression).kind, shard.raw.bytes,
                        [&](Bytes raw) { rate.bytes += raw.size(); });
  const Stopwatch watch;
  decompressor->write(start.view());
  if (start.size() == shard.zip->bytes) decompressor->finish();
  rate.seconds = watch.seconds();
  return rate;
}

TimedEpoch run_pass(const Stream& stream, const DatasetOptions& options, double seconds,
                    std::uint64_t samples) {
  const Dataset dataset(std::vector{stream}, options);
  const Stopwatch watch;
  TimedEpoch pass;
  for (const Batch& batch : dataset.batches(0)) {
    check_interrupt();
    pass.values.seconds = watch.seconds();
    if (pass.samples == 0) pass.first_batch_seconds = pass.values.seconds;
    pass.samples += batch.size();
    for (const BatchColumn& column : batch.columns()) {
      pass.values.bytes += column.parts().values.size();
    }
    if (pass.values.seconds > seconds || pass.samples >= samples) break;
  }
  pass.counters = dataset.counters();
  return pass;
}

}  // namespace

Measurement measure_reading(const Location& dataset, const StorageOptions& storage,
                            const DatasetOptions& options, double seconds) {
  const Stopwatch watch;
  const auto store = dataset.open(storage);
  const Index index = load_existing(*store).index;
  Measurement result{.open_seconds = watch.seconds(), .cores = default_threads()};
  if (index.samples() == 0) throw InvalidArgument(cat(store->url(), ": the dataset is empty"));

  const TemporaryCache cache;
  Stream stream{.remote = dataset, .storage_options = storage};
  if (!store->local_path({})) stream.local = cache.path;
  // Run the passes first: the probes would warm caches, and the passes report damage more
  // precisely.
  result.cold = run_pass(stream, options, seconds, index.samples());
  result.warm = run_pass(stream, options, seconds, result.cold.samples);
  result.store = probe_store(*store, index.shards, seconds / 4);
  result.decompression = probe_codec(*store, index.shards.front());
  return result;
}

}  // namespace mdsio
