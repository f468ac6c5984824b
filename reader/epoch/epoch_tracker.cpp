#include "reader/epoch/epoch_tracker.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include <mdsio/warning.h>

#include "base/text.h"

namespace mdsio {
namespace {

using Json = nlohmann::ordered_json;

// A worker that is stopped before its first batch never joins its iteration.
constexpr std::size_t kMaxOpenIterations = 64;

Json pack(const std::optional<EpochState>& state) {
  return state ? Json(checkpoint_to_json(*state)) : Json();
}

std::optional<EpochState> unpack(const Json& state) {
  if (state.is_null()) return std::nullopt;
  return checkpoint_from_json(state.get<std::string>());
}

}  // namespace

EpochTracker EpochTracker::from_json(std::string_view text) {
  const Json json = Json::parse(text);
  EpochTracker tracker;
  tracker.followed_ = unpack(json.at("followed"));
  tracker.loaded_ = unpack(json.at("loaded"));
  tracker.current_ = unpack(json.at("current"));
  tracker.move_on_ = json.at("move_on");
  tracker.next_epoch_ = json.at("next_epoch");
  for (const auto& [name, open] : json.at("iterations").items()) {
    tracker.iterations_.push_back({name, *unpack(open.at(0)), open.at(1)});
  }
  return tracker;
}

std::string EpochTracker::to_json() const {
  Json json = {{"followed", pack(followed_)}, {"loaded", pack(loaded_)},
               {"current", pack(current_)},   {"move_on", move_on_},
               {"next_epoch", next_epoch_},   {"iterations", Json::object()}};
  for (const OpenIteration& open : iterations_) {
    json["iterations"][open.name] = Json::array({pack(open.state), open.absent_workers});
  }
  return json.dump();
}

void EpochTracker::load(const EpochState& checkpoint) {
  followed_ = loaded_ = checkpoint.for_any_layout();
  move_on_ = true;
}

void EpochTracker::follow(EpochState checkpoint) {
  // A loader may pass a checkpoint on only after the user has chosen the epoch that follows it.
  const bool is_chosen = !move_on_ && !current_;
  next_epoch_ = std::max(is_chosen ? next_epoch_ : 0, checkpoint.order.epoch + 1);
  checkpoint.worker.reset();
  followed_ = std::move(checkpoint);
  loaded_.reset();
}

void EpochTracker::begin_at(const EpochState& state) {
  current_ = state;
  next_epoch_ = state.order.epoch + 1;
  if (state.is_remembered()) followed_ = state;
}

void EpochTracker::set_epoch(std::uint64_t epoch) {
  if (loaded_ && loaded_->order.epoch != epoch) {
    if (loaded_->position > 0 && epoch < loaded_->order.epoch) {
      warn(cat("set_epoch(", epoch, ") goes back before the checkpoint that was loaded, which is ",
               "in epoch ", loaded_->order.epoch));
    }
    loaded_->order.epoch = epoch;
    loaded_->position = 0;
  }
  current_.reset();
  next_epoch_ = epoch;
  move_on_ = false;
}

EpochState EpochTracker::begin(const OpenDataset& dataset, const std::string& name,
                               std::uint64_t workers) {
  auto open = std::ranges::find(iterations_, name, &OpenIteration::name);
  if (open == iterations_.end()) {
    begin_at(loaded_ ? dataset.resume(*loaded_, move_on_) : dataset.start_of(next_epoch_));
    loaded_.reset();
    open = iterations_.insert(open, {name, *current_, workers});
  }
  EpochState state = open->state;
  if (--open->absent_workers == 0) iterations_.erase(open);
  if (iterations_.size() > kMaxOpenIterations) iterations_.erase(iterations_.begin());
  return state;
}

EpochState EpochTracker::upcoming(const OpenDataset& dataset) const {
  if (!loaded_) return dataset.start_of(next_epoch_);
  const bool lacks_keys = loaded_->is_from_mosaic() && loaded_->position == 0;
  return lacks_keys ? dataset.resume(*loaded_) : *loaded_;
}

EpochState EpochTracker::current(const OpenDataset& dataset) const {
  return current_ && !loaded_ ? *current_ : upcoming(dataset);
}

}  // namespace mdsio
