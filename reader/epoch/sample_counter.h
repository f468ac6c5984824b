// Counts what one worker's iteration has handed out, and so knows its checkpoint and the seeds of
// its samples. It holds no thread and no piece, so it may outlive the iteration. Not thread-safe.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "reader/epoch/open_dataset.h"
#include "reader/order/order.h"

namespace mdsio {

class SampleCounter {
 public:
  /// `start` must come from the dataset's start_of(), resume() or resume_worker().
  SampleCounter(OpenDataset dataset, EpochState start, Worker worker)
      : dataset_(std::move(dataset)), start_(std::move(start)), worker_(worker) {}

  const EpochState& start() const { return start_; }
  Worker worker() const { return worker_; }
  std::uint64_t samples() const { return samples_; }
  /// The rank's samples, with all its workers, from the start.
  std::uint64_t length() const { return dataset_.length(start_); }
  /// Whether this worker has had its last sample.
  bool is_at_end();

  /// Counts one item: a sample, or a batch of `samples`.
  void add(std::uint64_t samples) { samples_ += last_item_ = samples; }
  void finish() { is_finished_ = true; }

  /// Where all ranks stand that have had as many samples. For a rank without workers.
  EpochState checkpoint() const;
  /// Where this worker stands, to the sample.
  EpochState worker_checkpoint();
  /// Of the samples of the last item.
  std::vector<std::uint32_t> seeds();

 private:
  order::Steps& steps();
  std::uint64_t step_of(std::uint64_t sample) const {
    return worker_.number + sample / dataset_.layout().batch_size * worker_.count;
  }

  const OpenDataset dataset_;
  const EpochState start_;
  const Worker worker_;
  std::uint64_t samples_ = 0, last_item_ = 0;
  bool is_finished_ = false;

  std::optional<order::Steps> steps_;
  std::optional<std::uint64_t> dealt_step_;
  std::vector<std::uint64_t> positions_;  // Of that step.
};

/// The seed of a sample that is read by its number, outside any epoch.
std::uint32_t seed_of_index(std::uint64_t shuffle_seed, std::uint64_t index);

}  // namespace mdsio
