#include <mutex>
#include <utility>

#include <mdsio/dataset.h>
#include <mdsio/warning.h>

#include "format/column_selection.h"
#include "reader/epoch/sample_counter.h"

namespace mdsio {

Checkpoint::Checkpoint(EpochState state)
    : state_(std::make_shared<const EpochState>(std::move(state))) {}
Checkpoint Checkpoint::from_json(std::string_view text) {
  return Checkpoint(checkpoint_from_json(text));
}
std::string Checkpoint::to_json() const { return checkpoint_to_json(*state_); }
std::uint64_t Checkpoint::epoch() const { return state_->order.epoch; }
std::uint64_t Checkpoint::position() const { return state_->position; }
std::uint64_t Checkpoint::step() const { return state_->step(); }
Checkpoint Checkpoint::skipping(std::span<const std::uint64_t> steps) const {
  return Checkpoint(state_->skipping(steps));
}

template <class Item>
struct Epoch<Item>::State {
  SampleCounter counter;
  std::unique_ptr<EpochReader> reader;
  Item item;
  std::uint64_t index = 0;
};

template <class Item>
Epoch<Item>::Epoch(const OpenDataset& dataset, EpochState start, bool load) {
  using enum EpochReader::Output;
  if (const auto warning = dataset.world().check_rank()) warn(*warning);
  const auto output = std::is_same_v<Item, Sample> ? kSamples : load ? kBatches : kIndices;
  auto reader = dataset.iterate(start, {}, output).reader;
  state_ = std::make_unique<State>(State{{dataset, std::move(start), {}}, std::move(reader)});
}

template <class Item>
Epoch<Item>::Epoch(Epoch&&) noexcept = default;
template <class Item>
Epoch<Item>& Epoch<Item>::operator=(Epoch&&) noexcept = default;
template <class Item>
Epoch<Item>::~Epoch() = default;

template <class Item>
const Item* Epoch<Item>::next() {
  State& state = *state_;
  if constexpr (std::is_same_v<Item, Sample>) {
    if (const ResolvedSample* sample = state.reader->next_sample()) {
      state.item = sample->keep();
      state.index = sample->index;
      state.counter.add(1);
      return &state.item;
    }
  } else if (std::optional<Batch> batch = state.reader->next_batch()) {
    state.item = std::move(*batch);
    state.counter.add(state.item.size());
    return &state.item;
  }
  state.counter.finish();
  return nullptr;
}

template <class Item>
std::uint64_t Epoch<Item>::number() const {
  return state_->counter.start().order.epoch;
}

template <class Item>
std::uint64_t Epoch<Item>::index() const
  requires std::is_same_v<Item, Sample>
{
  return state_->index;
}

template <class Item>
std::vector<std::uint32_t> Epoch<Item>::seeds() {
  return state_->counter.seeds();
}

template <class Item>
Checkpoint Epoch<Item>::checkpoint() const {
  return Checkpoint(state_->counter.checkpoint());
}

template class Epoch<Sample>;
template class Epoch<Batch>;

/// The epoch that began last, if later ones depend on it.
struct Dataset::Run {
  std::mutex mutex;
  std::optional<EpochState> last;
};

Dataset::Dataset(std::vector<Stream> streams, DatasetOptions options)
    : open_(std::make_shared<const OpenDataset>(std::move(streams), std::move(options))),
      run_(std::make_shared<Run>()) {}

Dataset::Dataset(Location location, DatasetOptions options)
    : Dataset(std::vector{Stream{.remote = std::move(location)}}, std::move(options)) {}

std::uint64_t Dataset::size() const { return open_->snapshot()->size(); }

std::uint64_t Dataset::epoch_size() const { return open_->outline(0).order.total_draws(); }

std::vector<StreamInfo> Dataset::streams() const {
  const std::vector<std::uint64_t> draws = open_->outline(0).order.draws;
  std::vector<StreamInfo> streams;
  for (const OpenStream& stream : open_->snapshot()->streams()) {
    streams.push_back({stream.url(), stream.revision(), stream.size(), draws[streams.size()]});
    if (const auto& evolved = stream.source().evolved) {
      streams.back().evolved_columns = evolved->schema.to_columns();
    }
  }
  return streams;
}

Sample Dataset::operator[](std::uint64_t index) const {
  return open_->snapshot()->reader()->get(open_->snapshot()->locate(index));
}

std::vector<Sample> Dataset::take(std::span<const std::uint64_t> indices) const {
  return open_->snapshot()->reader()->take(open_->snapshot()->locate(indices));
}

Batch Dataset::take_batch(std::span<const std::uint64_t> indices) const {
  return open_->snapshot()->reader()->gather(open_->snapshot()->locate(indices));
}

std::string Dataset::describe(std::uint64_t index) const {
  return open_->snapshot()->describe(index);
}

std::uint64_t Dataset::stored_number(std::uint64_t index) const {
  return open_->snapshot()->stored_number(index);
}

Batch Dataset::load(const Batch& batch) const {
  return open_->snapshot()->reader()->load(batch, open_->snapshot()->locate(batch.indices()));
}

Epoch<Sample> Dataset::epoch(std::uint64_t number) const { return {*open_, begin(number), true}; }

Epoch<Batch> Dataset::batches(std::uint64_t epoch, BatchOptions options) const {
  return {*open_, begin(epoch), options.load};
}

Epoch<Sample> Dataset::epoch(const Checkpoint& from) {
  EpochState state = resume(from);
  return {*open_, std::move(state), true};
}

Epoch<Batch> Dataset::batches(const Checkpoint& from, BatchOptions options) {
  EpochState state = resume(from);
  return {*open_, std::move(state), options.load};
}

Batch Dataset::documents(const Checkpoint& of, std::uint64_t step) const {
  return open_->documents(*of.state_, step);
}

std::vector<StreamUse> Dataset::dry_run(std::optional<std::uint64_t> positions) const {
  return open_->dry_run(open_->start_of(0), positions);
}

EpochState Dataset::begin(std::uint64_t epoch) const {
  const std::lock_guard lock(run_->mutex);
  EpochState state = (run_->last ? open_->following(*run_->last) : *open_).start_of(epoch);
  if (state.is_remembered()) run_->last = state;
  return state;
}

EpochState Dataset::resume(const Checkpoint& from) {
  EpochState state = open_->resume(*from.state_);
  open_ = std::make_shared<const OpenDataset>(open_->following(state));
  run_ = std::make_shared<Run>();
  return state;
}

void Dataset::refresh() { open_ = std::make_shared<const OpenDataset>(open_->refreshed()); }

ReadCounters Dataset::counters() const { return open_->snapshot()->reader()->counters(); }

}  // namespace mdsio
