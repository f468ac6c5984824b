#include "reader/epoch/open_dataset.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include <mdsio/warning.h>

#include "base/executor.h"
#include "base/text.h"
#include "reader/epoch/weights.h"
#include "reader/order/order.h"

namespace mdsio {
namespace {

constexpr std::uint64_t kBlockOfAllLanes = 4'000'000;
constexpr std::uint64_t kLeastDefaultBlock = 1 << 18;
constexpr std::size_t kOpeningThreads = 16;

void check_options(const DatasetOptions& options, std::size_t streams) {
  if (options.shuffle_block_size == 0) {
    throw InvalidArgument("shuffle_block_size must be at least 1");
  }
  if (options.sampling_granularity == 0) {
    throw InvalidArgument("sampling_granularity must be at least 1");
  }
  const bool pads_streams = options.batching_method == Batching::kPerStream ||
                            options.batching_method == Batching::kDevicePerStream;
  if (options.exact && pads_streams && streams > 1) {
    throw InvalidArgument(
        "exact conflicts with batches of one stream, which pad each stream's last batch; use "
        "random batching, or one dataset for each stream");
  }
}

void check_lanes(std::uint64_t lanes, std::size_t streams) {
  const std::uint64_t most = std::min(order::kMaxLanes, order::kMaxLanesTimesStreams / streams);
  if (lanes == 0 || lanes > most) {
    throw InvalidArgument(cat("num_canonical_nodes is ", lanes, ", but must be from 1 to ", most));
  }
}

/// Makes `count` streams at once, since each waits for its store.
std::vector<OpenStream> open_all(std::size_t count,
                                 const std::function<OpenStream(std::size_t)>& open) {
  if (count == 1) return {open(0)};
  std::vector<std::optional<OpenStream>> opened(count);
  parallel_for(count, kOpeningThreads, [&](std::size_t i) { opened[i] = open(i); });
  std::vector<OpenStream> streams;
  streams.reserve(count);
  for (std::optional<OpenStream>& stream : opened) streams.push_back(std::move(*stream));
  return streams;
}

std::uint64_t nodes_of(const order::Layout& layout) {
  return order::divide_up(layout.ranks, layout.ranks_per_node);
}

void add(ReadCounters& sum, const ReadCounters& more) {
  sum.bytes_fetched += more.bytes_fetched;
  sum.requests += more.requests;
  sum.cache_hits += more.cache_hits;
  sum.cache_misses += more.cache_misses;
  sum.evictions += more.evictions;
  sum.bytes_decoded += more.bytes_decoded;
  sum.wait_seconds += more.wait_seconds;
}

}  // namespace

/// Adds up the counters of all readers that a dataset has had.
class OpenDataset::Meter {
 public:
  void watch(const std::shared_ptr<const SampleReader>& reader) {
    const std::scoped_lock lock(mutex_);
    retire();
    if (std::ranges::find(readers_, reader) == readers_.end()) readers_.push_back(reader);
  }

  ReadCounters read() {
    const std::scoped_lock lock(mutex_);
    retire();
    ReadCounters sum = retired_;
    for (const auto& reader : readers_) add(sum, reader->counters());
    return sum;
  }

  std::atomic_flag has_warned;

 private:
  void retire() {
    if (std::exchange(fork_guard_, {}).is_inherited()) retired_ = {};
    std::erase_if(readers_, [&](const auto& reader) {
      if (reader.use_count() > 1) return false;
      add(retired_, reader->counters());
      return true;
    });
  }

  std::mutex mutex_;
  std::vector<std::shared_ptr<const SampleReader>> readers_;
  ReadCounters retired_;
  ForkGuard fork_guard_;
};

OpenDataset::OpenDataset(std::vector<Stream> streams, DatasetOptions options)
    : options_(std::make_shared<const DatasetOptions>(std::move(options))),
      world_(World::detect(*options_)),
      layout_(world_.layout(*options_)),
      meter_(std::make_shared<Meter>()),
      seed_(options_->shuffle_seed),
      lanes_(options_->num_canonical_nodes) {
  check_weights(streams, *options_);
  check_options(*options_, streams.size());
  set_streams(
      open_all(streams.size(), [&](std::size_t i) { return OpenStream(std::move(streams[i])); }));
}

void OpenDataset::set_streams(std::vector<OpenStream> streams) {
  settings(streams, 0);  // A wrong setting shows now, not at the first epoch.
  view_ = std::make_shared<const DatasetSnapshot>(std::move(streams), *options_, view_.get());
  meter_->watch(view_->reader());
}

OpenDataset OpenDataset::refreshed() const {
  const std::vector<OpenStream>& streams = view_->streams();
  OpenDataset dataset = *this;
  dataset.set_streams(
      open_all(streams.size(), [&](std::size_t i) { return streams[i].refreshed(); }));
  dataset.agreed_ = false;
  return dataset;
}

OpenDataset OpenDataset::pinned(const std::vector<DatasetVersion>& versions, bool agreed) const {
  std::vector<OpenStream> streams;
  for (const OpenStream& stream : view_->streams()) {
    std::optional<OpenStream> moved = stream.at(versions.at(streams.size()));
    if (!moved) {
      throw InvalidArgument(cat(stream.url(), " is not the dataset that the job's other processes ",
                                "opened there; give all of them the same data"));
    }
    streams.push_back(std::move(*moved));
  }
  OpenDataset dataset = *this;
  dataset.set_streams(std::move(streams));
  dataset.agreed_ = agreed;
  return dataset;
}

OpenDataset OpenDataset::following(const EpochState& plan) const {
  OpenDataset dataset = *this;
  dataset.seed_ = plan.order.seed;
  dataset.lanes_ = plan.order.lanes == 0 ? options_->num_canonical_nodes : plan.order.lanes;
  dataset.initial_nodes_ = plan.initial_nodes;
  return dataset;
}

OpenDataset OpenDataset::in(World world) const {
  OpenDataset dataset = *this;
  dataset.world_ = world;
  dataset.layout_ = world.layout(*options_);
  return dataset;
}

ReadCounters OpenDataset::counters() const { return meter_->read(); }

order::Settings OpenDataset::settings(const std::vector<OpenStream>& streams,
                                      std::uint64_t epoch) const {
  const DatasetOptions& options = *options_;
  const std::uint64_t nodes = nodes_of(layout_);
  const std::uint64_t lanes = lanes_.value_or(nodes);
  check_lanes(lanes, streams.size());
  order::Settings settings{
      .seed = seed_,
      .epoch = epoch,
      .lanes = static_cast<std::uint32_t>(lanes),
      .shuffle = options.shuffle,
      .block_size = std::min(options.shuffle_block_size.value_or(
                                 std::max(kBlockOfAllLanes / lanes, kLeastDefaultBlock)),
                             order::kMaxEpochSize),
      .sampling = options.sampling_method,
      .granularity = options.sampling_granularity,
      .draws = count_draws(streams, options, layout_.global_batch())};
  // With one stream, random batches keep the promise of every method, and need no padding.
  if (std::ranges::count_if(settings.draws, [](std::uint64_t draws) { return draws > 0; }) > 1) {
    settings.batching = options.batching_method;
  }
  if (options.shuffle && options.cache_limit) {
    settings.block_size =
        fit_block_size(streams, settings, order::divide_up(lanes, nodes), *options.cache_limit);
  }
  order::fit_legs(settings, layout_, 0);
  return settings;
}

EpochState OpenDataset::plan(std::uint64_t epoch) const {
  if (epoch > order::kMaxEpochSize) {
    throw InvalidArgument(cat("the epoch must be at most ", order::kMaxEpochSize));
  }
  EpochState plan{.order = settings(view_->streams(), epoch),
                  .initial_nodes = initial_nodes_.value_or(nodes_of(layout_)),
                  .planned_epoch = epoch};
  for (const OpenStream& stream : view_->streams()) {
    plan.streams.push_back({stream.version(), stream.subset()});
  }
  return plan;
}

std::vector<OpenStream> OpenDataset::streams_of(const EpochState& plan) const {
  const auto other_data = [](const std::string& why) {
    return InvalidArgument(cat("the checkpoint is of other data: ", why,
                               ". To train on this data, begin an epoch without the checkpoint"));
  };
  if (plan.streams.size() != view_->streams().size()) {
    throw other_data(cat("it has ", plan.streams.size(), " streams, and the dataset has ",
                         view_->streams().size()));
  }
  std::vector<OpenStream> streams;
  for (const OpenStream& stream : view_->streams()) {
    const auto& [version, subset] = plan.streams[streams.size()];
    if (subset != stream.subset()) throw other_data(cat(stream.url(), " has other indices"));
    std::optional<OpenStream> moved = stream.at(version);
    if (!moved || (moved->size() == 0 && plan.order.draws[streams.size()] > 0)) {
      throw other_data(cat(stream.url(), " does not have the ", version.samples,
                           " samples of lineage ", quote(version.lineage)));
    }
    streams.push_back(std::move(*moved));
  }
  return streams;
}

EpochState OpenDataset::resume_from_mosaic(const EpochState& saved) const {
  EpochState first = plan(saved.order.epoch);
  if (saved.position == 0) return first;
  if (saved.position >= first.order.total_draws()) return plan(saved.order.epoch + 1);
  throw InvalidArgument(cat(
      "the checkpoint was made by Mosaic, ", saved.position, " samples into epoch ",
      saved.order.epoch,
      ". mdsio shuffles in another order, so going on would repeat some samples and skip others. "
      "Set \"sample_in_epoch\" to 0 to begin that epoch again, or finish it with Mosaic"));
}

EpochState OpenDataset::resume(EpochState saved, bool move_on) const {
  const OpenDataset next = following(saved);
  if (saved.is_from_mosaic()) return next.resume_from_mosaic(saved);
  const std::vector<OpenStream> streams = streams_of(saved);
  check_lanes(saved.order.lanes, streams.size());
  const std::uint64_t epoch = saved.order.epoch;
  if (saved.position == 0 && epoch != saved.planned_epoch) return next.plan(epoch);

  std::erase_if(saved.order.legs, [&](order::Leg leg) { return leg.origin > saved.position; });
  saved.planned_epoch = epoch;
  saved.position = std::min(saved.position, order::Timeline(saved.order).size());
  order::fit_legs(saved.order, layout_, saved.position);
  if (saved.position == order::Timeline(saved.order).size()) {
    return move_on && saved.position > 0 ? next.plan(epoch + 1) : saved;
  }
  next.warn_of_changes(saved, streams);
  return saved;
}

void OpenDataset::warn_of_changes(const EpochState& saved,
                                  const std::vector<OpenStream>& streams) const {
  const order::Settings& was = saved.order;
  const order::Settings now = settings(streams, was.epoch);
  std::string changed;
  const auto note = [&](bool differs, std::string_view name) {
    if (differs) changed += cat(changed.empty() ? "" : ", ", name);
  };
  // Stratified weights are rounded to the global batch, which may have changed.
  const bool rounded_anew = now.batching == Batching::kStratified && !was.legs.empty() &&
                            was.legs.front() != now.legs.front();
  note(now.draws != was.draws && !rounded_anew, "weights or epoch_size");
  note(now.shuffle != was.shuffle, "shuffle");
  note(now.shuffle && was.shuffle && now.block_size != was.block_size,
       "shuffle_block_size or cache_limit");
  note(now.sampling != was.sampling, "sampling_method");
  note(now.granularity != was.granularity, "sampling_granularity");
  note(now.batching != was.batching, "batching_method");
  if (changed.empty()) return;
  warn(cat("the checkpoint has other settings (", changed, "). Epoch ", was.epoch,
           " ends with the checkpoint's, and the dataset's own apply from the next epoch on"));
}

void OpenDataset::warn_of_disagreement() const {
  if (agreed_ || world_.size == 1) return;
  for (const OpenStream& stream : view_->streams()) {
    if (!stream.has_grown() || stream.settings().revision) continue;
    if (meter_->has_warned.test_and_set()) return;
    warn(cat(stream.url(), " has been appended to, so ranks that open it at different times may ",
             "see different data. Give the stream revision=", stream.revision(),
             ", or in Python initialise torch.distributed before iterating"));
  }
}

std::uint64_t OpenDataset::length(const EpochState& plan) const {
  if (layout_.exact) world_.require_rank();
  return order::Steps(plan.order, layout_, plan.position).samples();
}

Iteration OpenDataset::iterate(const EpochState& plan, Worker worker, BatchOptions batches) const {
  world_.require_rank();
  if (worker.number == 0) warn_of_disagreement();
  std::vector<OpenStream> streams = streams_of(plan);
  std::shared_ptr<const DatasetSnapshot> view = view_;
  const auto is_within = [](const OpenStream& planned, const OpenStream& own) {
    return planned.version().lineage == own.version().lineage &&
           planned.version().samples <= own.version().samples;
  };
  if (!std::ranges::equal(streams, view_->streams(), is_within)) {
    if (!batches.load) {
      throw InvalidArgument(
          "the checkpoint's epoch is of another revision, whose sample numbers load() would not "
          "find; open the streams at that revision, or finish the epoch with loaded batches");
    }
    view = std::make_shared<const DatasetSnapshot>(std::move(streams), *options_, view_.get());
    meter_->watch(view->reader());
  }
  order::Layout layout = layout_;
  layout.worker = worker.number;
  layout.workers = worker.count;
  return {view,
          planned_samples(view, plan, layout),
          {.processes = world_.ranks_per_node * worker.count}};
}

}  // namespace mdsio
