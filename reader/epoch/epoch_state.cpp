#include "reader/epoch/epoch_state.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <span>

#include "base/text.h"

namespace mdsio {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::uint64_t kCheckpointVersion = 2;
constexpr int kMaxDepth = 16;
constexpr std::array<std::string_view, 2> kSamplings = {"balanced", "fixed"};
constexpr std::array<std::string_view, 4> kBatchings = {"random", "stratified", "per_stream",
                                                        "device_per_stream"};

std::size_t find_name(std::span<const std::string_view> names, std::string_view name,
                      std::string_view setting) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return found - names.begin();
  std::string known;
  for (const std::string_view each : names) known += cat(known.empty() ? "" : ", ", each);
  throw InvalidArgument(cat(setting, " is ", quote(name), "; use one of ", known));
}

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

void read_streams(const Json& details, EpochState& state) {
  std::uint64_t room = order::kMaxEpochSize;
  for (const Json& stream : member(details, "streams", Json::value_t::array, "a list")) {
    StreamVersion version{{text(stream, "lineage"), number(stream, "samples")}};
    if (has(stream, "view")) version.view = text(stream, "view");
    if (has(stream, "scale")) version.scale = number(stream, "scale", 1, order::kMaxEpochSize);
    state.streams.push_back(
        {std::move(version), has(stream, "indices") ? text(stream, "indices") : ""});
    state.order.draws.push_back(number(stream, "choose", 0, room));
    room -= state.order.draws.back();
    if (state.order.version == 1) continue;
    state.order.windows.push_back({number(stream, "unit", order::kRunBytes, order::kWholeShards),
                                   number(stream, "window", 1, order::kMaxEpochSize)});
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

Json details_of(const EpochState& state) {
  const order::Settings& order = state.order;
  Json details;
  for (const order::Leg& leg : order.legs) {
    details["legs"].push_back({{"from", leg.origin}, {"batch_size", leg.group}});
  }
  for (std::size_t i = 0; i < state.streams.size(); ++i) {
    const auto& [version, subset] = state.streams[i];
    Json stream = {
        {"lineage", version.lineage}, {"samples", version.samples}, {"choose", order.draws[i]}};
    if (!subset.empty()) stream["indices"] = subset;
    if (!version.view.empty()) stream["view"] = version.view;
    if (version.scale != StreamVersion::kFullScale) stream["scale"] = version.scale;
    if (order.version > 1) {
      stream["unit"] = order.windows[i].unit;
      stream["window"] = order.windows[i].bytes;
    }
    details["streams"].push_back(std::move(stream));
  }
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
  return static_cast<Sampling>(find_name(kSamplings, name, "sampling_method"));
}

Batching parse_batching(std::string_view name) {
  return static_cast<Batching>(find_name(kBatchings, name, "batching_method"));
}

}  // namespace mdsio
