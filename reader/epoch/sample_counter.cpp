#include "reader/epoch/sample_counter.h"

#include "reader/order/keyed.h"

namespace mdsio {

EpochState SampleCounter::checkpoint() const {
  return start_.advanced(dataset_.progress(start_, samples_, is_finished_));
}

order::Steps& SampleCounter::steps() {
  if (!steps_) steps_.emplace(start_.order, dataset_.layout(), start_.position);
  return *steps_;
}

// The last batch may be short. An empty one, in an exact layout, is not the end for other ranks.
bool SampleCounter::is_at_end() {
  const std::uint64_t size = dataset_.layout().batch_size, step = step_of(samples_);
  return is_finished_ || step >= steps().count() ||
         (samples_ % size > 0 && step * size + samples_ % size == steps().samples());
}

EpochState SampleCounter::worker_checkpoint() {
  const order::Layout& layout = dataset_.layout();
  EpochState state = start_;
  state.position = is_at_end() ? steps().timeline().size() : steps().begin(step_of(samples_));
  state.worker = {.workers = worker_.count,
                  .ranks = layout.ranks,
                  .batch_size = layout.batch_size,
                  .skip = is_at_end() ? 0 : samples_ % layout.batch_size,
                  .is_finished = is_finished_};
  return state;
}

// A position has the same sample on any layout, and a sample that comes twice has two.
std::vector<std::uint32_t> SampleCounter::seeds() {
  const std::uint64_t key = order::derive(start_.order.seed, order::Use::kSampleSeed,
                                          start_.order.schedule ? 0 : start_.order.epoch);
  std::vector<std::uint32_t> seeds;
  for (std::uint64_t sample = samples_ - last_item_; sample < samples_; ++sample) {
    if (dealt_step_ != step_of(sample))
      steps().deal(dealt_step_.emplace(step_of(sample)), positions_);
    const std::uint64_t position = positions_.at(sample % dataset_.layout().batch_size);
    seeds.push_back(order::derive(key, steps().timeline().in_run(position)) >> 32);
  }
  return seeds;
}

std::uint32_t seed_of_index(std::uint64_t shuffle_seed, std::uint64_t index) {
  return order::derive(shuffle_seed, order::Use::kIndexSeed, index) >> 32;
}

}  // namespace mdsio
