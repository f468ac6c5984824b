#include "reader/epoch/schedule_plan.h"

#include <mdsio/warning.h>

#include "base/text.h"
#include "reader/epoch/stream_items.h"
#include "reader/order/scheduled_mix.h"
#include "reader/order/timeline.h"

namespace mdsio {
namespace {

using order::Schedule;

/// Whether the stream has a share anywhere from `begin` up to `end`.
bool has_share(const Stages& stages, const std::string& name, std::uint64_t begin,
               std::uint64_t end) {
  return begin < end &&
         std::ranges::any_of(
             std::span(&order::in_force(stages, begin), &stages.back() + 1),
             [&](const auto& stage) { return stage.from < end && stage.shares.contains(name); });
}

/// How far the run has certainly come. A trainer that edits the epoch has left this one behind.
std::uint64_t reached(const EpochState& past) {
  if (past.order.epoch != past.planned_epoch) return past.order.schedule->end;
  const order::Timeline timeline(past.order);
  return timeline.in_run(std::min(past.position, timeline.size()));
}

void grow(Schedule::Stream& known, const OpenStream& stream, std::uint64_t position) {
  if (stream.size() == known.sizes.back().samples) return;
  // The run has drawn nothing of these.
  std::erase_if(known.sizes, [&](const order::StreamSize& size) { return size.from >= position; });
  const std::uint64_t had = known.sizes.back().samples;
  order::StreamSize size = size_of(stream, known.window);
  size.from = position;
  if (const auto& packed = stream.packed()) {
    for (const PackedShard& shard : packed->shards(had, size.samples)) size.added += shard.rows;
  } else {
    size.added = size.samples - had;
  }
  known.sizes.push_back(size);
}

/// Builds the schedule of one state.
class Planner {
 public:
  Planner(const SchedulePlan& plan, EpochState& state)
      : plan_(plan),
        state_(state),
        schedule_(state.order.schedule.emplace()),
        streams_(plan.streams) {}

  void run() {
    const StepCount steps = state_.steps();
    schedule_.begin = steps.positions_before(state_.order.epoch);
    schedule_.end = schedule_.begin + steps.epoch_size(state_.order.epoch);
    schedule_.item_tokens = plan_.options.pack ? plan_.options.pack->length : 1;
    if (schedule_.end > order::kMaxEpochSize) {
      throw InvalidArgument(
          cat("a scheduled run can have at most ", order::kMaxEpochSize, " positions"));
    }
    position_ = order::Timeline(state_.order).in_run(state_.position);
    const EpochState* past = plan_.past;
    const std::uint64_t agreed = past != nullptr ? std::min(position_, reached(*past)) : 0;
    schedule_.stages = stages_of(plan_.options.schedule, schedule_.end,
                                 past != nullptr ? past->order.schedule->stages : Stages(), agreed);
    if (const auto missing = missing_stream(plan_.options.schedule, streams_, position_)) {
      throw InvalidArgument(*missing);
    }
    if (past != nullptr) {
      warn_of_skips(*past->order.schedule);
      for (const auto& [name, stream] : past->order.schedule->streams) {
        if (has_share(schedule_.stages, name, 0, UINT64_MAX))
          keep(name, stream, past->sources.at(name));
      }
    }
    for (const Schedule::Stage& stage : schedule_.stages) add_new_streams(stage);
    describe_epoch();
  }

 private:
  void warn_of_skips(const Schedule& past) const {
    if (state_.order.skips.empty()) return;
    const order::Skip last = state_.order.skips.back();
    const std::uint64_t end =
        std::min({state_.steps().positions_before(last.epoch) + last.end, past.end, schedule_.end});
    const auto differs = [&](const Schedule::Stage& stage) {
      return stage.from < end && order::in_force(past.stages, stage.from).shares !=
                                     order::in_force(schedule_.stages, stage.from).shares;
    };
    if (std::ranges::none_of(past.stages, differs) &&
        std::ranges::none_of(schedule_.stages, differs))
      return;
    warn(cat(
        "the weights change before the steps that the checkpoint skips, so other data is skipped, "
        "and ",
        "the data of those steps may still come. Begin the change at position ", end, " or later"));
  }

  void keep(const std::string& name, Schedule::Stream known, StreamState source) {
    const bool was_drawn = has_share(schedule_.stages, name, 0, position_);
    if (const OpenStream* own = find_named(plan_.streams, name)) {
      const bool is_pinned = own->settings().revision || !own->settings().tag.empty();
      const bool moves_on = (is_pinned || plan_.begins_epoch) && state_of(*own) != source;
      if (moves_on && !was_drawn) return;
      std::variant<OpenStream, std::string> old = reopen(*own, source);
      const bool is_needed = has_share(schedule_.stages, name, position_, UINT64_MAX);
      if (const std::string* why = std::get_if<std::string>(&old)) {
        if (!was_drawn) return;
        if (is_needed) refuse(name, *why);
      } else {
        OpenStream& stream = streams_[own - plan_.streams.data()] =
            std::move(std::get<OpenStream>(old));
        if (moves_on && is_needed) move_on(name, *own, is_pinned, stream, known);
        source = state_of(stream);
      }
    }
    schedule_.streams[name] = std::move(known);
    state_.sources[name] = std::move(source);
  }

  /// Brings `stream` to the data of `own`, if that only adds to what the run has read.
  void move_on(const std::string& name, const OpenStream& own, bool is_pinned, OpenStream& stream,
               Schedule::Stream& known) const {
    StreamVersion version = own.version();
    version.scale = stream.version().scale;
    if (version.lineage == stream.version().lineage &&
        version.samples >= stream.version().samples) {
      stream = own.at(version).value();
      return grow(known, stream, position_);
    }
    const std::string why = cat(printable(own.url()), " at revision ", own.revision(),
                                " is not what the run has read with samples appended");
    if (is_pinned) refuse(name, why);
    warn(cat(why, ", so the stream ", quote(name), " stays at revision ", stream.revision(), ". ",
             remedy()));
  }

  [[noreturn]] void refuse(const std::string& name, const std::string& why) const {
    throw InvalidArgument(
        cat("the stream ", quote(name), " contradicts the checkpoint: ", why, ". ", remedy()));
  }

  std::string remedy() const {
    return cat(
        "To read this data, give the stream a new name, and name that in the stages from position ",
        position_, " on; it then begins a pass of its own");
  }

  // A stream keeps its window while its weight changes, so half of all is shared out evenly.
  void add_new_streams(const Schedule::Stage& stage) {
    const auto is_known = [&](const auto& share) {
      return schedule_.streams.contains(share.first);
    };
    if (std::ranges::all_of(stage.shares, is_known)) return;
    std::vector<std::uint64_t> draws;
    for (const OpenStream& stream : streams_) {
      const auto share = stage.shares.find(stream.settings().name);
      const bool is_drawn = share != stage.shares.end() && stream.items() > 0;
      draws.push_back(is_drawn ? share->second + Schedule::kAllShares / stage.shares.size() : 0);
    }
    const std::vector<order::Window> windows = plan_.choose_windows(streams_, std::move(draws));
    for (const auto& share : stage.shares) {
      if (is_known(share)) continue;
      const OpenStream* stream = find_named(streams_, share.first);
      if (stream == nullptr)
        throw InvalidArgument(missing_stream(plan_.options.schedule, streams_, 0).value());
      if (stream->items() == 0) {
        throw InvalidArgument(cat(printable(stream->url()), " has no ",
                                  stream->packed() ? "tokens" : "samples",
                                  ", but the schedule gives it a weight; leave the stream out"));
      }
      const order::Window window = windows[stream - streams_.data()];
      schedule_.streams[share.first] = {window, {size_of(*stream, window)}};
      state_.sources[share.first] = state_of(*stream);
    }
  }

  void describe_epoch() {
    order::Settings& order = state_.order;
    const order::ScheduledMix mix(schedule_, order.lanes, order.seed);
    for (std::size_t i = 0; i < streams_.size(); ++i) {
      state_.streams[i] = state_of(streams_[i]);
      const auto stream = schedule_.streams.find(streams_[i].settings().name);
      order.draws[i] = 0;
      if (stream == schedule_.streams.end()) continue;
      const auto number =
          static_cast<std::uint32_t>(std::distance(schedule_.streams.begin(), stream));
      order.draws[i] = mix.cursor(number, schedule_.end) - mix.cursor(number, schedule_.begin);
      order.windows[i] = stream->second.window;
    }
  }

  const SchedulePlan& plan_;
  EpochState& state_;
  Schedule& schedule_;
  std::vector<OpenStream> streams_;  // The dataset's, with the data that the run reads.
  std::uint64_t position_ = 0;       // In the run.
};

}  // namespace

void SchedulePlan::apply_to(EpochState& state) const { Planner(*this, state).run(); }

StreamState state_of(const OpenStream& stream) {
  StreamState state{stream.version(), stream.subset()};
  state.version.groups.reset();
  if (stream.packed()) {
    state.rows = stream.items();
    state.tokens = stream.tokens();
  }
  return state;
}

std::variant<OpenStream, std::string> reopen(const OpenStream& stream, const StreamState& state) {
  const StreamVersion& version = state.version;
  if (state.subset != stream.subset()) return cat(stream.url(), " has other indices");
  if (version.view != stream.version().view) {
    return cat(stream.url(), " is read through another view, or one that was made anew");
  }
  std::optional<OpenStream> moved = stream.at(version);
  if (!moved) {
    return cat(stream.url(), " does not have the ", version.samples, " samples of lineage ",
               quote(version.lineage));
  }
  if (state_of(*moved) != state) {
    return cat(stream.url(), " had ", state.tokens, " tokens in ", state.rows,
               " rows, and now has ", moved->tokens(), " in ", moved->items());
  }
  return std::move(*moved);
}

}  // namespace mdsio
