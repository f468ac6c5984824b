#include <algorithm>
#include <utility>

#include <mdsio/dataset.h>

#include "reader/epoch/batch_stream.h"
#include "reader/epoch/open_dataset.h"
#include "reader/order/timeline.h"

namespace mdsio {
namespace {

/// Hands out the items of an iteration, and counts their samples.
template <class Item>
class Items;

template <>
class Items<Sample> {
 public:
  Items(Iteration iteration, BatchOptions /*options*/)
      : view_(std::move(iteration.view)),
        feed_(*view_->reader(), std::move(iteration.source), iteration.feed) {}

  const Sample* next(std::uint64_t& count) {
    const ResolvedSample* fed = feed_.next();
    if (fed == nullptr) return nullptr;
    ++count;
    sample_ = fed->keep();
    index_ = fed->index;
    return &sample_;
  }
  std::uint64_t index() const { return index_; }

 private:
  std::shared_ptr<const DatasetSnapshot> view_;
  SampleFeed feed_;
  Sample sample_;
  std::uint64_t index_ = 0;
};

template <>
class Items<Batch> {
 public:
  Items(Iteration iteration, BatchOptions options) : batches_(std::move(iteration), options) {}

  const Batch* next(std::uint64_t& count) {
    batch_ = batches_.next();
    if (!batch_) return nullptr;
    count += batch_->size();
    return &*batch_;
  }

 private:
  BatchStream batches_;
  std::optional<Batch> batch_;
};

}  // namespace

Checkpoint::Checkpoint(EpochState plan)
    : plan_(std::make_shared<const EpochState>(std::move(plan))) {}
Checkpoint Checkpoint::from_json(std::string_view text) {
  return Checkpoint(checkpoint_from_json(text));
}
std::string Checkpoint::to_json() const { return checkpoint_to_json(*plan_); }
std::uint64_t Checkpoint::epoch() const { return plan_->order.epoch; }
std::uint64_t Checkpoint::position() const { return plan_->position; }

template <class Item>
struct Epoch<Item>::State {
  State(const OpenDataset& dataset, EpochState start, BatchOptions options)
      : plan(std::move(start)),
        layout(dataset.layout()),
        size(order::Timeline(plan.order).size()),
        length(dataset.length(plan)),
        items(dataset.iterate(plan, {}, options), options) {}

  EpochState plan;
  order::Layout layout;
  std::uint64_t size;    // Of the whole epoch.
  std::uint64_t length;  // Of this rank's part, from the plan's position on.
  Items<Item> items;
  std::uint64_t handed_out = 0;
  bool ended = false;
};

template <class Item>
Epoch<Item>::Epoch(const OpenDataset& dataset, EpochState plan, bool load)
    : state_(std::make_unique<State>(dataset, std::move(plan), BatchOptions{load})) {}
template <class Item>
Epoch<Item>::Epoch(Epoch&&) noexcept = default;
template <class Item>
Epoch<Item>& Epoch<Item>::operator=(Epoch&&) noexcept = default;
template <class Item>
Epoch<Item>::~Epoch() = default;

template <class Item>
const Item* Epoch<Item>::next() {
  const Item* item = state_->items.next(state_->handed_out);
  state_->ended = item == nullptr;
  return item;
}

template <class Item>
std::uint64_t Epoch<Item>::number() const {
  return state_->plan.order.epoch;
}

template <class Item>
std::uint64_t Epoch<Item>::index() const
  requires std::is_same_v<Item, Sample>
{
  return state_->items.index();
}

template <class Item>
Checkpoint Epoch<Item>::checkpoint() const {
  const State& state = *state_;
  const order::Layout& layout = state.layout;
  const std::uint64_t open = layout.ranks == 1 ? 0 : state.handed_out % layout.batch_size;
  const bool had_short_batch = open > 0 && state.handed_out == state.length;
  EpochState plan = state.plan;
  plan.position =
      state.ended || had_short_batch
          ? state.size
          : std::min(state.size, plan.position + (state.handed_out - open) * layout.ranks);
  return Checkpoint(std::move(plan));
}

template class Epoch<Sample>;
template class Epoch<Batch>;

Dataset::Dataset(std::vector<Stream> streams, DatasetOptions options)
    : open_(std::make_shared<const OpenDataset>(std::move(streams), std::move(options))) {}

Dataset::Dataset(Location location, DatasetOptions options)
    : Dataset(std::vector{Stream{.remote = std::move(location)}}, std::move(options)) {}

std::uint64_t Dataset::size() const { return open_->view().size(); }

std::uint64_t Dataset::epoch_size() const { return open_->plan(0).order.total_draws(); }

std::vector<StreamInfo> Dataset::streams() const {
  const std::vector<std::uint64_t> draws = open_->plan(0).order.draws;
  std::vector<StreamInfo> streams;
  for (const OpenStream& stream : open_->view().streams()) {
    streams.push_back({stream.url(), stream.revision(), stream.size(), draws[streams.size()]});
  }
  return streams;
}

Sample Dataset::operator[](std::uint64_t index) const {
  return open_->view().reader()->get(open_->view().locate(index));
}

std::vector<Sample> Dataset::take(std::span<const std::uint64_t> indices) const {
  return open_->view().reader()->take(open_->view().locate(indices));
}

std::string Dataset::describe(std::uint64_t index) const {
  open_->view().locate(index);  // Refuses a number past the end.
  return open_->view().describe(index);
}

Batch Dataset::load(const Batch& batch) const {
  return open_->view().reader()->load(batch, open_->view().locate(batch.indices()));
}

Epoch<Sample> Dataset::epoch(std::uint64_t number) const {
  return {*open_, open_->plan(number), true};
}

Epoch<Batch> Dataset::batches(std::uint64_t epoch, BatchOptions options) const {
  return {*open_, open_->plan(epoch), options.load};
}

Epoch<Sample> Dataset::epoch(const Checkpoint& from) {
  EpochState plan = resume(from);
  return {*open_, std::move(plan), true};
}

Epoch<Batch> Dataset::batches(const Checkpoint& from, BatchOptions options) {
  EpochState plan = resume(from);
  return {*open_, std::move(plan), options.load};
}

EpochState Dataset::resume(const Checkpoint& from) {
  EpochState plan = open_->resume(*from.plan_);
  open_ = std::make_shared<const OpenDataset>(open_->following(plan));
  return plan;
}

void Dataset::refresh() { open_ = std::make_shared<const OpenDataset>(open_->refreshed()); }

ReadCounters Dataset::counters() const { return open_->counters(); }

}  // namespace mdsio
