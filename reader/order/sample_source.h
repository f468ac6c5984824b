// What the order tells the reader: which samples come next, and which shards they need.
#pragma once

#include <cstdint>
#include <vector>

namespace mdsio {

struct SampleRef {
  std::uint64_t index = 0;   ///< In the dataset. The reader only hands it back.
  std::uint32_t shard = 0;   ///< Counted through all streams, in their order.
  std::uint32_t sample = 0;  ///< In the shard.
};

/// The shards that an iteration is about to use. Neither list repeats a shard.
struct ReadAhead {
  std::vector<std::uint32_t> current;  ///< Of the windows that the next batch draws on.
  std::vector<std::uint32_t> next;     ///< Of the windows after those, soonest first.
};

/// One iteration's samples. Called from the reader's threads, one call at a time, and ahead
/// of the consumer, so it says nothing about how far the consumer is.
class SampleSource {
 public:
  virtual ~SampleSource() = default;
  /// Appends the next batch, of at least one sample, to `refs`. False at the end.
  virtual bool next_batch(std::vector<SampleRef>& refs) = 0;
  /// Called about once in a thousand samples. Shards in neither list may be closed.
  virtual ReadAhead read_ahead() = 0;
};

}  // namespace mdsio
