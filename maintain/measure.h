// Measures how fast a dataset can be read, overall and for each step of reading.
#pragma once

#include <cstdint>

#include <mdsio/counters.h>
#include <mdsio/dataset_options.h>

namespace mdsio {

struct Rate {
  std::uint64_t bytes = 0;
  double seconds = 0;

  double per_second() const { return seconds > 0 ? static_cast<double>(bytes) / seconds : 0; }
};

/// One run over part of an epoch, taking batches as fast as possible.
struct TimedEpoch {
  double first_batch_seconds = 0;
  std::uint64_t samples = 0;
  Rate values;  ///< The bytes in the batches, and the time of the whole pass.
  ReadCounters counters;
};

struct Measurement {
  double open_seconds = 0;
  Rate store;          ///< Stored bytes, read without decoding, several shards at a time.
  Rate decompression;  ///< Raw bytes of one shard on one core. Empty where there is no codec.
  std::size_t cores = 0;
  TimedEpoch cold;  ///< A remote dataset starts with an empty cache.
  TimedEpoch warm;  ///< The same samples again.
};

/// Each pass ends with its epoch, or with the first batch after `seconds`. The cache of a remote
/// dataset is a temporary folder. Throws InvalidArgument for an empty dataset.
Measurement measure_reading(const Location& dataset, const StorageOptions& storage,
                            const DatasetOptions& options, double seconds);

}  // namespace mdsio
