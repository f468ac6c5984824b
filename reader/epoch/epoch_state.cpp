#include "reader/epoch/epoch_state.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <span>

#include "base/text.h"
#include "reader/choice.h"
#include "reader/pack/pack_options.h"

namespace mdsio {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::uint64_t kCheckpointVersion = 2;
constexpr int kMaxDepth = 16;
constexpr std::array<std::string_view, 2> kSamplings = {"balanced", "fixed"};
constexpr std::array<std::string_view, 4> kBatchings = {"random", "stratified", "per_stream",
                                                        "device_per_stream"};

[[noreturn]] void refuse(std::string_view key, std::string_view problem) {
  throw InvalidArgument(cat("the checkpoint is not valid: \"", key, "\" ", problem));
}

const Json& member(const Json& object, const char* key, Json::value_t type, std::string_view what) {
  const auto found = object.find(key);
  if (found == object.end()) refuse(key, "is missing");
  if (found->type() != type) refuse(key, cat("must be ", what));
  return *found;
}

std::uint64_t number(const Json& object, const char* key, std::uint64_t least = 0,
                     std::uint64_t most = UINT64_MAX) {
  const auto value =
      member(object, key, Json::value_t::number_unsigned, "a whole number, not negative")
          .get<std::uint64_t>();
  if (value < least || value > most) refuse(key, cat("must be from ", least, " to ", most));
  return value;
}

std::string text(const Json& object, const char* key) {
  return member(object, key, Json::value_t::string, "a string").get<std::string>();
}

bool flag(const Json& object, const char* key) {
  return member(object, key, Json::value_t::boolean, "true or false").get<bool>();
}

bool has(const Json& object, const char* key) {
  return object.contains(key) && !object[key].is_null();
}

/// Empty if there is no such key.
Json list(const Json& object, const char* key) {
  return has(object, key) ? member(object, key, Json::value_t::array, "a list") : Json::array();
}

StreamState read_stream(const Json& stream) {
  StreamState state{{{text(stream, "lineage"), number(stream, "samples")}}};
  if (has(stream, "view")) state.version.view = text(stream, "view");
  if (has(stream, "scale")) state.version.scale = number(stream, "scale", 1, order::kMaxEpochSize);
  if (has(stream, "indices")) state.subset = text(stream, "indices");
  if (has(stream, "rows")) {
    state.rows = number(stream, "rows");
    state.tokens = number(stream, "tokens");
  }
  return state;
}

order::Window read_window(const Json& stream) {
  return {number(stream, "unit", order::kRunBytes, order::kWholeShards),
          number(stream, "window", 1, order::kMaxEpochSize)};
}

void read_streams(const Json& details, EpochState& state) {
  std::uint64_t room = order::kMaxEpochSize;
  for (const Json& stream : member(details, "streams", Json::value_t::array, "a list")) {
    state.streams.push_back(read_stream(stream));
    state.order.draws.push_back(number(stream, "choose", 0, room));
    room -= state.order.draws.back();
    if (state.order.version > 1) state.order.windows.push_back(read_window(stream));
  }
  if (state.streams.empty()) refuse("streams", "is empty");
}

void read_legs(const Json& details, order::Settings& order) {
  for (const Json& leg : member(details, "legs", Json::value_t::array, "a list")) {
    const bool first = order.legs.empty();
    order.legs.push_back({number(leg, "from", first ? 0 : order.legs.back().origin + 1,
                                 first ? 0 : 2 * order::kMaxEpochSize),
                          number(leg, "batch_size", 1, order::kMaxGlobalBatch)});
  }
  if (order.legs.empty()) refuse("legs", "is empty");
}

/// The "from" of what follows `earlier`.
template <class Change>
std::uint64_t read_from(const Json& change, const std::vector<Change>& earlier) {
  return earlier.empty() ? number(change, "from", 0, 0)
                         : number(change, "from", earlier.back().from + 1, order::kMaxEpochSize);
}

std::vector<order::StreamSize> read_sizes(const Json& stream) {
  constexpr std::uint64_t kMost = order::kMaxEpochSize;
  std::vector<order::StreamSize> sizes;
  for (const Json& size : list(stream, "sizes")) {
    const std::uint64_t items = number(size, "items", 1, kMost);
    sizes.push_back({read_from(size, sizes),
                     number(size, "samples", sizes.empty() ? 1 : sizes.back().samples + 1, kMost),
                     items, number(size, "tokens", items), number(size, "item_bytes", 1, kMost),
                     number(size, "added", 0, kMost)});
  }
  if (sizes.empty()) refuse("sizes", "is empty");
  return sizes;
}

void read_schedule(const Json& json, EpochState& state) {
  order::Schedule& schedule = state.order.schedule.emplace();
  schedule.begin = number(json, "begin", 0, order::kMaxEpochSize);
  schedule.end = number(json, "end", schedule.begin, order::kMaxEpochSize);
  for (const Json& stream : list(json, "streams")) {
    state.sources[text(stream, "name")] = read_stream(stream);
    schedule.streams[text(stream, "name")] = {read_window(stream), read_sizes(stream)};
  }
  for (const Json& stage : list(json, "stages")) {
    order::Schedule::Stage next{read_from(stage, schedule.stages)};
    const Json& shares = member(stage, "shares", Json::value_t::object, "an object");
    for (const auto& [name, share] : shares.items()) {
      if (!schedule.streams.contains(name)) refuse("shares", "names an unknown stream");
      next.shares[name] = number(shares, name.c_str(), 1, order::Schedule::kAllShares);
    }
    if (shares.empty()) refuse("shares", "is empty");
    schedule.stages.push_back(std::move(next));
  }
  if (schedule.stages.empty()) refuse("stages", "is empty");
  schedule.item_tokens = number(json, "item_tokens", 1, kLongestRow);
}

void read_run(const Json& details, EpochState& state) {
  constexpr std::uint64_t kMost = order::kMaxEpochSize;
  if (has(details, "pack")) state.packing = text(details, "pack");
  if (has(details, "known_from")) state.known_from = number(details, "known_from");
  for (const Json& period : list(details, "periods")) {
    const Period last = state.periods.empty() ? Period() : state.periods.back();
    const std::uint64_t most = state.periods.empty() ? 0 : kMost;
    const std::uint64_t epoch = number(period, "epoch", last.epoch, most);
    state.periods.push_back({number(period, "step", last.step, 2 * most), epoch,
                             number(period, "from", epoch == last.epoch ? last.position : 0, most),
                             number(period, "batch_size", 1, order::kMaxGlobalBatch),
                             number(period, "epoch_size", 0, kMost)});
  }
  std::vector<order::Skip>& skips = state.order.skips;
  for (const Json& skip : list(details, "skips")) {
    const order::Skip last = skips.empty() ? order::Skip() : skips.back();
    const std::uint64_t epoch = number(skip, "epoch", last.epoch, kMost);
    const std::uint64_t begin = number(skip, "begin", epoch == last.epoch ? last.end : 0, kMost);
    skips.push_back({epoch, begin, number(skip, "end", begin + 1, kMost)});
  }
  if (!has(details, "schedule")) return;
  if (state.periods.empty()) refuse("periods", "is empty");
  read_schedule(details["schedule"], state);
}

Json parse(std::string_view text) {
  const auto limit_depth = [](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    if (depth > kMaxDepth) throw InvalidArgument("the checkpoint is not valid: it nests too deep");
    return true;
  };
  Json json = Json::parse(text, limit_depth, /*allow_exceptions=*/false);
  if (!json.is_object()) throw InvalidArgument("the checkpoint is not a JSON object");
  return json;
}

// It no longer applies once the caller has edited the epoch or the position.
void read_worker(const Json& worker, EpochState& state) {
  if (number(worker, "at") != state.position || state.planned_epoch != state.order.epoch) return;
  const std::uint64_t batch_size = number(worker, "batch_size", 1, order::kMaxGlobalBatch);
  state.worker = {number(worker, "workers", 1), number(worker, "ranks", 1, order::kMaxGlobalBatch),
                  batch_size, number(worker, "skip", 0, batch_size - 1), flag(worker, "finished")};
}

Json stream_json(const StreamState& stream) {
  const StreamVersion& version = stream.version;
  Json json = {{"lineage", version.lineage}, {"samples", version.samples}};
  if (!stream.subset.empty()) json["indices"] = stream.subset;
  if (!version.view.empty()) json["view"] = version.view;
  if (version.scale != StreamVersion::kFullScale) json["scale"] = version.scale;
  if (stream.rows > 0) json.update({{"rows", stream.rows}, {"tokens", stream.tokens}});
  return json;
}

Json window_json(order::Window window) { return {{"unit", window.unit}, {"window", window.bytes}}; }

Json schedule_json(const order::Schedule& schedule, const EpochState& state) {
  Json json = {
      {"begin", schedule.begin}, {"end", schedule.end}, {"item_tokens", schedule.item_tokens}};
  for (const auto& [from, shares] : schedule.stages) {
    json["stages"].push_back({{"from", from}, {"shares", shares}});
  }
  for (const auto& [name, stream] : schedule.streams) {
    Json entry = {{"name", name}};
    entry.update(stream_json(state.sources.at(name)));
    entry.update(window_json(stream.window));
    for (const auto& [from, samples, items, tokens, item_bytes, added] : stream.sizes) {
      entry["sizes"].push_back({{"from", from},
                                {"samples", samples},
                                {"items", items},
                                {"tokens", tokens},
                                {"item_bytes", item_bytes},
                                {"added", added}});
    }
    json["streams"].push_back(std::move(entry));
  }
  return json;
}

void add_run(const EpochState& state, Json& details) {
  if (!state.packing.empty()) details["pack"] = state.packing;
  if (state.known_from > 0) details["known_from"] = state.known_from;
  for (const auto& [step, epoch, position, batch, epoch_size] : state.periods) {
    details["periods"].push_back({{"step", step},
                                  {"epoch", epoch},
                                  {"from", position},
                                  {"batch_size", batch},
                                  {"epoch_size", epoch_size}});
  }
  for (const auto& [epoch, begin, end] : state.order.skips) {
    details["skips"].push_back({{"epoch", epoch}, {"begin", begin}, {"end", end}});
  }
  if (state.order.schedule) details["schedule"] = schedule_json(*state.order.schedule, state);
}

Json details_of(const EpochState& state) {
  const order::Settings& order = state.order;
  Json details;
  for (const order::Leg& leg : order.legs) {
    details["legs"].push_back({{"from", leg.origin}, {"batch_size", leg.group}});
  }
  for (std::size_t i = 0; i < state.streams.size(); ++i) {
    Json stream = stream_json(state.streams[i]);
    stream["choose"] = order.draws[i];
    if (order.version > 1) stream.update(window_json(order.windows[i]));
    details["streams"].push_back(std::move(stream));
  }
  add_run(state, details);
  if (const auto& worker = state.worker) {
    details["worker"] = {{"at", state.position},   {"workers", worker->workers},
                         {"ranks", worker->ranks}, {"batch_size", worker->batch_size},
                         {"skip", worker->skip},   {"finished", worker->is_finished}};
  }
  return details;
}

void read_ours(const Json& ours, EpochState& state) {
  if (number(ours, "version", 1) > kCheckpointVersion ||
      number(ours, "order", 1) > order::kNewestOrder) {
    throw InvalidArgument("the checkpoint was made by a newer mdsio; upgrade to resume from it");
  }
  state.order.version = number(ours, "order");
  state.planned_epoch = number(ours, "epoch");
  state.order.shuffle = flag(ours, "shuffle");
  state.order.block_size = number(ours, "shuffle_block_size", 1);
  state.order.sampling = parse_sampling(text(ours, "sampling_method"));
  state.order.granularity = number(ours, "sampling_granularity", 1);
  state.order.batching = parse_batching(text(ours, "batching_method"));
  const Json details = number(ours, "version") == 1 ? ours : parse(text(ours, "details"));
  read_streams(details, state);
  read_run(details, state);
  if (state.order.batching != Batching::kRandom) read_legs(details, state.order);
  if (has(details, "worker")) read_worker(details["worker"], state);
}

}  // namespace

void WorkerState::refuse_other_layout() const {
  throw InvalidArgument(
      cat("the checkpoint is that of a single worker, so it resumes only as it was made: with ",
          ranks, " ranks, ", workers, " workers for each, and batches of ", batch_size,
          ". The checkpoints of StreamingDataLoader resume on any layout"));
}

EpochState EpochState::for_any_layout() const {
  if (!worker) return *this;
  if (worker->workers > 1 || (worker->skip > 0 && worker->ranks > 1)) worker->refuse_other_layout();
  EpochState state = advanced(worker->skip);
  state.worker.reset();
  return state;
}

StepCount EpochState::steps() const {
  if (periods.empty()) {
    throw InvalidArgument(
        "the checkpoint does not number its steps. Only those of a dataset with pack or schedule "
        "do, and only with the batching method \"random\"");
  }
  return {periods, order.skips};
}

EpochState EpochState::skipping(std::span<const std::uint64_t> numbers) const {
  EpochState state = for_any_layout();
  const std::uint64_t next = state.step();
  if (!numbers.empty() && std::ranges::min(numbers) < next) {
    throw InvalidArgument(cat("step ", std::ranges::min(numbers), " cannot be skipped, since the ",
                              "checkpoint has had ", next, " steps. Take an earlier checkpoint"));
  }
  state.order.skips = state.steps().skipping(numbers);
  return state;
}

std::string checkpoint_to_json(const EpochState& state) {
  const order::Settings& order = state.order;
  Json json = {{"epoch", order.epoch},
               {"sample_in_epoch", state.position},
               {"num_canonical_nodes", order.lanes == 0 ? Json() : Json(order.lanes)},
               {"shuffle_seed", order.seed},
               {"initial_physical_nodes", state.initial_nodes}};
  if (state.is_from_mosaic()) return json.dump();

  json["mdsio"] = {{"version", kCheckpointVersion},
                   {"order", order.version},
                   {"epoch", state.planned_epoch},
                   {"shuffle", order.shuffle},
                   {"shuffle_block_size", order.block_size},
                   {"sampling_method", kSamplings[static_cast<std::size_t>(order.sampling)]},
                   {"sampling_granularity", order.granularity},
                   {"batching_method", kBatchings[static_cast<std::size_t>(order.batching)]},
                   {"details", details_of(state).dump()}};
  return json.dump();
}

EpochState checkpoint_from_json(std::string_view text) {
  const Json json = parse(text);
  const bool is_ours = json.contains("mdsio");
  EpochState state;
  // Before its first epoch, Mosaic saves the epoch -1.
  const bool unstarted = !is_ours && has(json, "epoch") && json["epoch"] == -1;
  state.order.epoch = unstarted ? 0 : number(json, "epoch", 0, order::kMaxEpochSize);
  state.position = number(json, "sample_in_epoch");
  state.order.seed = number(json, "shuffle_seed");
  state.order.lanes =
      static_cast<std::uint32_t>(is_ours || has(json, "num_canonical_nodes")
                                     ? number(json, "num_canonical_nodes", 1, order::kMaxLanes)
                                     : 0);
  if (has(json, "initial_physical_nodes")) {
    state.initial_nodes = number(json, "initial_physical_nodes");
  }
  if (is_ours) read_ours(member(json, "mdsio", Json::value_t::object, "an object"), state);
  return state;
}

Sampling parse_sampling(std::string_view name) {
  return static_cast<Sampling>(find_choice(kSamplings, name, "sampling_method"));
}

Batching parse_batching(std::string_view name) {
  return static_cast<Batching>(find_choice(kBatchings, name, "batching_method"));
}

}  // namespace mdsio
