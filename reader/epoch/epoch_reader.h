// Reads one iteration ahead of its consumer.
//
// 1. A planning task takes a few batches at a time from the SampleSource: a chunk.
// 2. It tells the Prefetcher which runs come next.
// 3. A job, in an OrderedQueue, finds the chunk's bytes, and gathers batches or packs rows.
// 4. The consumer pops the chunks in the source's order.
//
// The work starts at the first call, and stops at the end, at an error or in the destructor. A call
// releases the host's lock only when it has to wait, and an interrupted call can be repeated. An
// error is thrown in its turn, and again by each later call. Not thread-safe. In the child of a
// fork, a reader that had started throws.
#pragma once

#include <exception>
#include <memory>
#include <optional>

#include <mdsio/batch.h>

#include "base/fork.h"
#include "reader/cache/pacer.h"
#include "reader/epoch/resolved_samples.h"
#include "reader/sample_reader.h"

namespace mdsio {

class RowPlanner;
class RowPacker;

/// What an EpochReader reads.
struct EpochSource {
  template <std::derived_from<SampleSource> Source>
  EpochSource(std::unique_ptr<Source> source) : samples(std::move(source)) {}

  std::unique_ptr<SampleSource> samples;
  /// With these two, the samples are the documents of packed rows. `samples` owns the planner.
  RowPlanner* planner = nullptr;
  std::shared_ptr<const RowPacker> packer;
};

class EpochReader {
 public:
  enum class Output {
    kSamples,
    /// For a consumer that copies each sample and then calls check_mapped(). If there is a spare
    /// core, it first puts the samples side by side, which saves the consumer the cache misses of a
    /// shuffled order.
    kPackedSamples,
    kBatches,
    kIndices,  ///< Batches without columns. Nothing is read.
  };

  /// `processes` is how many on this machine read the same shards: its ranks times their workers.
  /// They share the cores, and decompress each piece once, into the cache. If `footprint` fits
  /// nowhere, the first call throws InvalidArgument.
  EpochReader(SampleReader reader, EpochSource source, Output output = Output::kSamples,
              std::size_t processes = 1, Footprint footprint = {}, Pace pace = {});
  ~EpochReader();

  /// For the two outputs of samples. Valid until the next call; null at the end.
  const ResolvedSample* next_sample() {
    constexpr std::ptrdiff_t kLookAhead = 4;
    if (at_ == end_ && !next_chunk()) return nullptr;
    if (end_ - at_ > kLookAhead) __builtin_prefetch(at_[kLookAhead].bytes.data());
    return at_++;
  }
  /// For the other two. One Batch for each of the source's; nothing at the end.
  std::optional<Batch> next_batch();

 private:
  struct Chunk {
    std::span<const ResolvedSample> samples;
    std::shared_ptr<const void> owner;  // Of the samples.
    std::vector<Batch> batches;
  };
  class Producer;

  bool next_chunk();
  void stop();

  SampleReader reader_;
  EpochSource source_;  // Until the producer takes it.
  Output output_;
  std::size_t processes_;
  Footprint footprint_;
  Pace pace_;
  ProcessLocal<std::unique_ptr<Producer>> producer_;
  std::exception_ptr error_;
  Chunk chunk_;
  const ResolvedSample *at_ = nullptr, *end_ = nullptr;
  std::size_t next_batch_ = 0;
};

}  // namespace mdsio
