#include "reader/epoch/open_dataset.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include <mdsio/warning.h>

#include "base/executor.h"
#include "base/text.h"
#include "format/hash.h"
#include "reader/epoch/epoch_order.h"
#include "reader/epoch/schedule_plan.h"
#include "reader/epoch/weights.h"
#include "reader/order/order.h"
#include "reader/pack/row_packer.h"

namespace mdsio {
namespace {

constexpr std::size_t kOpeningThreads = 16;

void check_options(const DatasetOptions& options, std::size_t streams) {
  check_order_options(options);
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

DatasetOptions with_packed_columns(DatasetOptions options) {
  if (!options.pack) return options;
  check_pack(*options.pack);
  const std::vector<std::string> packed = packed_columns(*options.pack);
  for (const std::string& name : options.columns) {
    if (std::ranges::count(packed, name) > 0) continue;
    throw InvalidArgument(
        cat("a packed row has parts of several samples, so it cannot have their column ",
            quote(name), ". Leave out columns; one with a value for each token can be aligned"));
  }
  options.columns = packed;
  return options;
}

void check_lanes(std::uint64_t lanes, std::size_t streams) {
  const std::uint64_t most = std::min(order::kMaxLanes, order::kMaxLanesTimesStreams / streams);
  if (lanes == 0 || lanes > most) {
    throw InvalidArgument(cat("num_canonical_nodes is ", lanes, ", but must be from 1 to ", most));
  }
}

/// Opens `count` streams in parallel, since each waits for its store.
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

/// The pace for `processes` that read the `state` of one job on this machine.
Pace pace_of(const EpochState& state, const order::Layout& layout, const Footprint& footprint,
             std::uint64_t processes, std::uint64_t cache_limit) {
  constexpr std::uint64_t kLeastLeadBytes = 256 << 20;
  // DataLoader workers run a few batches ahead of each other in any case.
  constexpr std::uint64_t kLeastLeadBatches = 4;
  if (footprint.total <= cache_limit) return {};
  const std::uint64_t spare = cache_limit - std::min(cache_limit, footprint.wanted);
  const std::uint64_t bytes = std::min(std::max(footprint.wanted / 5, kLeastLeadBytes), spare / 2);
  const std::uint64_t samples = order::scale(
      state.order.total_draws() / layout.ranks * layout.ranks_per_node, bytes, 0, footprint.total);
  // Two jobs of a sweep may differ in nothing else.
  const char* port = std::getenv("MASTER_PORT");
  return {.epoch = checksum(cat(checkpoint_to_json(state), layout.ranks, ' ', layout.batch_size,
                                ' ', port != nullptr ? port : "")),
          .lead = std::max(samples / processes, kLeastLeadBatches * layout.batch_size)};
}

std::uint64_t nodes_of(const order::Layout& layout) {
  return order::divide_up(layout.ranks, layout.ranks_per_node);
}

}  // namespace

OpenDataset::OpenDataset(std::vector<Stream> streams, DatasetOptions options)
    : options_(std::make_shared<const DatasetOptions>(with_packed_columns(std::move(options)))),
      world_(World::detect(*options_)),
      layout_(world_.layout(*options_)),
      seed_(options_->shuffle_seed),
      lanes_(options_->num_canonical_nodes) {
  check_weights(streams, *options_);
  check_schedule(streams, *options_);
  check_options(*options_, streams.size());
  set_streams(open_all(streams.size(),
                       [&](std::size_t i) { return OpenStream(std::move(streams[i]), options_); }));
  for (const OpenStream& stream : snapshot_->streams()) stream.coverage().warn();
}

void OpenDataset::set_streams(std::vector<OpenStream> streams) {
  const bool is_first = snapshot_ == nullptr;
  snapshot_ =
      std::make_shared<const DatasetSnapshot>(std::move(streams), *options_, snapshot_.get());
  if (is_first && (options_->shuffle || !options_->schedule.empty()))
    room_ = snapshot_->reader()->room();
  settings(snapshot_->streams(), 0);  // Throws for a wrong setting now, not at the first epoch.
  if (options_->pack) RowPacker(*options_->pack, snapshot_->schemas());
}

OpenDataset OpenDataset::refreshed() const {
  const std::vector<OpenStream>& streams = snapshot_->streams();
  OpenDataset dataset = *this;
  dataset.choices_.order_version = settings(streams, 0).version;
  dataset.set_streams(
      open_all(streams.size(), [&](std::size_t i) { return streams[i].refreshed(); }));
  dataset.agreed_ = false;
  for (const OpenStream& stream : dataset.snapshot_->streams()) stream.coverage().warn();
  return dataset;
}

OpenDataset OpenDataset::at_versions(const std::vector<StreamVersion>& versions,
                                     bool agreed) const {
  std::vector<OpenStream> streams;
  for (const OpenStream& stream : snapshot_->streams()) {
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

OpenDataset OpenDataset::following(const EpochState& state) const {
  OpenDataset dataset = *this;
  dataset.seed_ = state.order.seed;
  dataset.lanes_ = state.order.lanes == 0 ? options_->num_canonical_nodes : state.order.lanes;
  dataset.initial_nodes_ = state.initial_nodes;
  const bool is_past = state.is_remembered() && misfit(state).empty();
  dataset.past_ = is_past ? std::make_shared<const EpochState>(state) : nullptr;
  // An unshuffled epoch says nothing of how a run wants to be shuffled.
  if (!state.is_from_mosaic() && state.order.shuffle) {
    dataset.choices_.order_version = state.order.version;
    dataset.choices_.windows = state.order.windows;
    dataset.choices_.draws = state.order.draws;
    if (state.order.version == 1) dataset.choices_.draws.clear();
  }
  return dataset;
}

OpenDataset OpenDataset::with_choices(std::optional<std::uint64_t> order_version,
                                      std::optional<Room> room) const {
  OpenDataset dataset = *this;
  if (order_version) dataset.choices_.order_version = order_version;
  dataset.choices_.room = room;
  return dataset;
}

OpenDataset OpenDataset::with_world(World world) const {
  OpenDataset dataset = *this;
  dataset.world_ = world;
  dataset.layout_ = world.layout(*options_);
  return dataset;
}

OpenDataset OpenDataset::with_batches(std::uint64_t batch_size, std::uint64_t replication) const {
  DatasetOptions options = *options_;
  options.batch_size = batch_size;
  options.replication = replication;
  OpenDataset dataset = *this;
  dataset.options_ = std::make_shared<const DatasetOptions>(std::move(options));
  return dataset.with_world(world_);
}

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
      .shuffle = past_ && past_->order.schedule ? past_->order.shuffle : options.shuffle,
      .sampling = options.sampling_method,
      .granularity = options.sampling_granularity,
      .draws = count_draws(streams, options, layout_.global_batch())};
  // With one stream, random batches satisfy every batching method, and need no padding.
  if (std::ranges::count_if(settings.draws, [](std::uint64_t draws) { return draws > 0; }) > 1) {
    settings.batching = options.batching_method;
  }
  choose_windows(settings, streams);
  order::fit_legs(settings, layout_, 0);
  return settings;
}

void OpenDataset::choose_windows(order::Settings& settings,
                                 const std::vector<OpenStream>& streams) const {
  RunChoices choices = choices_;
  if (!choices.room && world_.size == 1) choices.room = room_;
  const WindowWarnings warnings = mdsio::choose_windows(
      settings, streams, *options_, choices, order::divide_up(settings.lanes, nodes_of(layout_)));
  const auto warn_once = [](const std::string& warning, std::atomic_flag& has_warned) {
    if (!warning.empty() && !has_warned.test_and_set()) warn(warning);
  };
  warn_once(warnings.whole_shards, warned_->of_whole_shards);
  warn_once(warnings.shrunk, warned_->of_shrinking);
}

EpochState OpenDataset::outline(std::uint64_t epoch) const {
  if (epoch > order::kMaxEpochSize) {
    throw InvalidArgument(cat("the epoch must be at most ", order::kMaxEpochSize));
  }
  EpochState state{.order = settings(snapshot_->streams(), epoch),
                   .initial_nodes = initial_nodes_.value_or(nodes_of(layout_)),
                   .planned_epoch = epoch,
                   .packing = options_->pack ? describe_rows(*options_->pack) : ""};
  for (const OpenStream& stream : snapshot_->streams()) state.streams.push_back(state_of(stream));
  return state;
}

EpochState OpenDataset::start_of(std::uint64_t epoch) const {
  EpochState state = outline(epoch);
  const std::vector<Stage>& schedule = options_->schedule;
  // Trainers ask for a state before they load the checkpoint that makes a stream needless.
  const bool remembers = schedule.empty()
                             ? options_->pack && state.order.batching == Batching::kRandom
                             : past_ || !missing_stream(schedule, snapshot_->streams(), 0);
  if (remembers) continue_run(state, state.order.total_draws(), true);
  return state;
}

std::vector<OpenStream> OpenDataset::streams_of(const EpochState& state) const {
  const auto other_data = [](const std::string& why) {
    return InvalidArgument(cat("the checkpoint is of other data: ", why,
                               ". To train on this data, begin an epoch without the checkpoint"));
  };
  if (state.streams.size() != snapshot_->streams().size()) {
    throw other_data(cat("it has ", state.streams.size(), " streams, and the dataset has ",
                         snapshot_->streams().size()));
  }
  std::vector<OpenStream> streams;
  for (const OpenStream& stream : snapshot_->streams()) {
    const std::uint64_t draws = state.order.draws[streams.size()];
    std::variant<OpenStream, std::string> moved = reopen(stream, state.streams[streams.size()]);
    if (const std::string* why = std::get_if<std::string>(&moved)) throw other_data(*why);
    streams.push_back(std::move(std::get<OpenStream>(moved)));
    if (streams.back().items() == 0 && draws > 0 && !state.order.schedule) {
      throw other_data(cat("it takes samples of ", stream.url(), ", which then had none"));
    }
  }
  return streams;
}

bool OpenDataset::holds(const std::vector<OpenStream>& planned) const {
  return std::ranges::equal(planned, snapshot_->streams(),
                            [](const OpenStream& part, const OpenStream& own) {
                              return part.version().lineage == own.version().lineage &&
                                     part.version().samples <= own.version().samples &&
                                     part.version().groups == own.version().groups;
                            });
}

EpochState OpenDataset::resume_from_mosaic(const EpochState& saved) const {
  EpochState first = start_of(saved.order.epoch);
  if (saved.position == 0) return first;
  if (saved.position >= first.order.total_draws()) return start_of(saved.order.epoch + 1);
  throw InvalidArgument(cat(
      "the checkpoint was made by Mosaic, ", saved.position, " samples into epoch ",
      saved.order.epoch,
      ". mdsio shuffles in another order, so going on would repeat some samples and skip others. "
      "Set \"sample_in_epoch\" to 0 to begin that epoch again, or finish it with Mosaic"));
}

EpochState OpenDataset::resume(EpochState saved, bool move_on) const {
  saved = saved.for_any_layout();
  const OpenDataset next = following(saved);
  if (saved.is_from_mosaic()) return next.resume_from_mosaic(saved);
  const std::uint64_t epoch = saved.order.epoch;
  if (const std::string why = misfit(saved); !why.empty()) {
    const bool has_schedule = saved.order.schedule || !options_->schedule.empty();
    if (saved.position > 0 || (epoch > 0 && has_schedule)) throw InvalidArgument(why);
    return next.start_of(epoch);
  }
  if (saved.order.schedule) return next.resume_schedule(saved, move_on);
  const std::vector<OpenStream> streams = streams_of(saved);
  check_lanes(saved.order.lanes, streams.size());
  if (saved.position == 0 && epoch != saved.planned_epoch) return next.start_of(epoch);

  std::erase_if(saved.order.legs, [&](order::Leg leg) { return leg.origin > saved.position; });
  saved.planned_epoch = epoch;
  saved.position = std::min(saved.position, order::Timeline(saved.order).size());
  order::fit_legs(saved.order, layout_, saved.position);
  if (saved.position == order::Timeline(saved.order).size()) {
    return move_on && saved.position > 0 ? next.start_of(epoch + 1) : saved;
  }
  next.warn_of_changes(saved, streams);
  if (saved.is_remembered()) next.continue_run(saved, saved.order.total_draws(), false);
  return saved;
}

std::pair<EpochState, std::uint64_t> OpenDataset::resume_worker(EpochState saved,
                                                                std::uint64_t workers) const {
  const WorkerState was = saved.worker.value();
  const bool fits = was.workers == workers &&
                    was.ranks * was.batch_size == layout_.global_batch() &&
                    (was.skip == 0 || was.ranks == layout_.ranks);
  if (fits) {
    saved.worker.reset();
  } else if (workers > 1) {
    was.refuse_other_layout();
  }
  return {resume(std::move(saved), false), fits ? was.skip : 0};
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
  const bool is_rounding = now.batching == Batching::kStratified && !was.legs.empty() &&
                           was.legs.front() != now.legs.front();
  note(now.draws != was.draws && !is_rounding, "weights or epoch_size");
  note(now.shuffle != was.shuffle, "shuffle");
  note(now.version != was.version && now.shuffle == was.shuffle, "order_version");
  if (now.shuffle && was.shuffle && now.version == was.version) {
    note(now.version == 1 && now.block_size != was.block_size, "shuffle_block_size or cache_limit");
    note(now.windows != was.windows && now.draws == was.draws, "shuffle_window or cache_limit");
  }
  note(now.sampling != was.sampling, "sampling_method");
  note(now.granularity != was.granularity, "sampling_granularity");
  note(now.batching != was.batching, "batching_method");
  if (changed.empty()) return;
  warn(cat("the checkpoint has other settings (", changed, "). Epoch ", was.epoch,
           " ends with the checkpoint's, and the dataset's own apply from the next epoch on"));
}

void OpenDataset::warn_of_disagreement() const {
  if (agreed_ || world_.size == 1) return;
  for (const OpenStream& stream : snapshot_->streams()) {
    const Stream& settings = stream.settings();
    if (!stream.has_grown() || settings.revision || !settings.tag.empty()) continue;
    if (warned_->of_disagreement.test_and_set()) return;
    warn(cat(stream.url(), " has been appended to, so ranks that open it at different times may ",
             "see different data. Give the stream revision=", stream.revision(),
             ", or in Python initialise torch.distributed before iterating"));
  }
}

std::uint64_t OpenDataset::length(const EpochState& state) const {
  if (layout_.exact) world_.check_rank();
  return order::Steps(state.order, layout_, state.position).samples();
}

std::uint64_t OpenDataset::progress(const EpochState& state, std::uint64_t samples,
                                    bool is_finished) const {
  const std::uint64_t left = order::Timeline(state.order).size() - state.position;
  // With several ranks only whole batches count. The epoch's last batch may be short.
  const std::uint64_t partial = layout_.ranks == 1 ? 0 : samples % layout_.batch_size;
  if (is_finished || (partial > 0 && samples == length(state))) return left;
  return std::min(left, (samples - partial) * layout_.ranks);
}

Iteration OpenDataset::iterate(const EpochState& state, Worker worker,
                               EpochReader::Output output) const {
  world_.check_rank();
  check_streams_of_schedule(state);
  if (options_->pack && output == EpochReader::Output::kIndices) {
    throw InvalidArgument(
        "packed rows have no numbers that load() could fill; take loaded batches");
  }
  if (worker.number == 0) warn_of_disagreement();
  const std::vector<OpenStream> streams = streams_of(state);
  Footprint footprint =
      footprint_of(state.order, streams, order::divide_up(state.order.lanes, nodes_of(layout_)));
  // The rest is for the lengths of the documents. A whole small dataset is held in any case.
  if (options_->pack && footprint.wanted < footprint.total) {
    footprint.wanted = std::max(footprint.least, footprint.wanted / 10 * 9);
  }
  std::shared_ptr<const DatasetSnapshot> snapshot = snapshot_;
  if (!holds(streams)) {
    if (output == EpochReader::Output::kIndices) {
      throw InvalidArgument(
          "the checkpoint's epoch is of another revision, whose sample numbers load() would not "
          "find; open the streams at that revision, or finish the epoch with loaded batches");
    }
    snapshot = std::make_shared<const DatasetSnapshot>(streams, *options_, snapshot_.get());
  }
  order::Layout layout = layout_;
  layout.worker = worker.number;
  layout.workers = worker.count;
  const std::uint64_t processes = world_.processes_per_node * worker.count;
  const bool is_paced = world_.processes_per_node > 1 && footprint.total > 0;
  const Pace pace =
      is_paced ? pace_of(state, layout, footprint, processes, snapshot->reader()->room().cache)
               : Pace();
  return {snapshot,
          std::make_unique<EpochReader>(*snapshot->reader(),
                                        epoch_order(snapshot, streams, state, layout), output,
                                        processes, footprint, pace),
          options_->pack.has_value()};
}

}  // namespace mdsio
