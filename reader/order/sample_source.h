// What the order tells the reader: which samples come next, and which are near.
#pragma once

#include <cstdint>
#include <vector>

namespace mdsio {

struct SampleRef {
  std::uint64_t index = 0;   ///< In the dataset. The reader only hands it back.
  std::uint32_t shard = 0;   ///< Counted through all streams, in their order.
  std::uint32_t sample = 0;  ///< In the shard.
};

/// The samples of a shard from `begin` up to `end`.
struct ShardRange {
  std::uint32_t shard = 0;
  std::uint32_t begin = 0, end = 0;
  /// The samples from `end` up to here are read next, so a request may as well take them too.
  std::uint32_t continues_to = 0;

  bool operator==(const ShardRange&) const = default;
};

/// The samples that an iteration is about to use.
struct ReadAhead {
  std::vector<ShardRange> current;  ///< Those that the next batch draws on.
  std::vector<ShardRange> next;     ///< Those that follow, soonest first.

  bool operator==(const ReadAhead&) const = default;
};

/// One iteration's samples. Called from the reader's threads, one call at a time, and ahead
/// of the consumer, so it says nothing about how far the consumer is.
class SampleSource {
 public:
  virtual ~SampleSource() = default;
  /// Appends the next batch, of at least one sample, to `refs`. False at the end.
  virtual bool next_batch(std::vector<SampleRef>& refs) = 0;
  /// Called every few batches. Samples in neither list may be dropped from memory.
  virtual ReadAhead read_ahead() = 0;
};

}  // namespace mdsio
