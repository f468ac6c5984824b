// The part of OpenDataset for runs that remember their past: those with packing or a schedule.
#include <unordered_set>

#include <mdsio/warning.h>

#include "base/text.h"
#include "reader/epoch/epoch_order.h"
#include "reader/epoch/open_dataset.h"
#include "reader/epoch/schedule_plan.h"
#include "reader/order/keyed.h"
#include "reader/order/timeline.h"

namespace mdsio {
namespace {

/// Whether two epochs without a schedule differ only in their numbers.
bool have_one_plan(const EpochState& one, const EpochState& other) {
  const auto plan = [](const EpochState& state) {
    const order::Settings& order = state.order;
    return std::tie(state.streams, order.seed, order.lanes, order.shuffle, order.sampling,
                    order.granularity, order.draws, order.windows);
  };
  return plan(one) == plan(other);
}

}  // namespace

std::string OpenDataset::misfit(const EpochState& saved) const {
  const std::string packing = options_->pack ? describe_rows(*options_->pack) : "";
  const auto describe = [](const std::string& rows) {
    return rows.empty() ? "no packing" : cat("the packing (", printable(rows), ')');
  };
  if (saved.packing != packing) {
    return cat("the checkpoint has ", describe(saved.packing), ", but the dataset has ",
               describe(packing), ". Give it the same, or begin a new run without the checkpoint");
  }
  if (saved.order.schedule.has_value() != options_->schedule.empty()) return "";
  return saved.order.schedule
             ? "the checkpoint has a schedule, but the dataset has none. Give it the run's "
               "schedule, "
               "with any new stages after the checkpoint's position"
             : "the dataset has a schedule, but the checkpoint's run began without one, and so has "
               "another order. Leave the schedule out, or begin a new run without the checkpoint";
}

void OpenDataset::check_streams_of_schedule(const EpochState& state) const {
  if (options_->schedule.empty() || state.order.schedule) return;
  if (state.position == state.order.total_draws()) return;
  throw InvalidArgument(
      missing_stream(options_->schedule, snapshot_->streams(), 0).value_or(misfit(state)));
}

void OpenDataset::continue_run(EpochState& state, std::uint64_t epoch_size,
                               bool begins_epoch) const {
  const std::uint64_t epoch = state.order.epoch;
  if (past_) state.order.skips = past_->order.skips;
  state.periods = StepCount(past_ ? past_->periods : std::span<const Period>(), state.order.skips)
                      .continued({0, epoch, state.position, layout_.global_batch(), epoch_size});
  if (past_) state.order.skips = past_->steps().skips_in(state.periods);
  if (options_->schedule.empty()) {
    if (past_)
      state.known_from = have_one_plan(*past_, state) ? std::min(past_->known_from, epoch) : epoch;
    return;
  }
  const auto windows = [&, settings = state.order](const std::vector<OpenStream>& streams,
                                                   std::vector<std::uint64_t> draws) {
    order::Settings stage = settings;
    stage.draws = std::move(draws);
    choose_windows(stage, streams);
    return stage.windows;
  };
  SchedulePlan{*options_, snapshot_->streams(), past_.get(), begins_epoch, windows}.apply_to(state);
}

EpochState OpenDataset::resume_schedule(const EpochState& saved, bool move_on) const {
  const std::uint64_t epoch = saved.order.epoch;
  if (saved.position == 0 && epoch != saved.planned_epoch) return start_of(epoch);
  if (saved.order.shuffle != options_->shuffle) {
    warn("the checkpoint has another setting of shuffle, which a run with a schedule keeps");
  }
  order::Settings was = saved.order;
  was.schedule->begin = 0;
  was.schedule->end = saved.steps().epoch_size(epoch);
  const order::Timeline timeline(was);
  EpochState state = outline(epoch);
  state.position = std::min(saved.position, timeline.size());
  // Epochs only cut the run into lengths, so a new epoch_size can hold at once.
  const std::uint64_t size =
      std::max(options_->epoch_size.value_or(was.total_draws()), timeline.in_run(state.position));
  if (move_on && state.position > 0 && size == was.total_draws() &&
      state.position == timeline.size()) {
    return start_of(epoch + 1);
  }
  continue_run(state, size, false);
  const bool is_over = state.position > 0 && state.position == order::Timeline(state.order).size();
  return move_on && is_over ? following(state).start_of(epoch + 1) : state;
}

Batch OpenDataset::documents(const EpochState& saved, std::uint64_t step) const {
  EpochState state = saved.for_any_layout();
  state.steps();  // Throws if it has no periods.
  if (const std::string why = misfit(state); !why.empty()) throw InvalidArgument(why);
  OpenDataset run = *this;
  run.layout_ = {.batch_size = state.periods.back().batch};
  state = run.resume(std::move(state), false);
  // Later epochs may have another size.
  if (state.steps().place_of(step).epoch > state.order.epoch) {
    state = run.following(state).start_of(state.order.epoch + 1);
  }
  const StepPlace place = state.steps().place_of(step);
  if (place.epoch > state.order.epoch) state = run.following(state).start_of(place.epoch);
  if (place.epoch < state.known_from) {
    throw InvalidArgument(cat("step ", step, " is in epoch ", place.epoch,
                              ", which had other data or ",
                              "settings than the checkpoint's. Take a checkpoint of that epoch"));
  }
  state.order.epoch = place.epoch;
  state.position = place.begin;
  if (auto& schedule = state.order.schedule) {
    schedule->begin = state.steps().positions_before(place.epoch);
    schedule->end = schedule->begin + state.steps().epoch_size(place.epoch);
  }
  const std::vector<OpenStream> streams = streams_of(state);
  if (!holds(streams)) {
    std::string revisions;
    for (const OpenStream& stream : streams) {
      revisions += cat(revisions.empty() ? "" : ", ", "revision=", stream.revision(), " for ",
                       printable(stream.url()));
    }
    throw InvalidArgument(
        cat("the samples have had other numbers since the run read them. Give the streams ",
            revisions));
  }
  std::vector<SampleRef> refs;
  epoch_order(snapshot_, streams, state, {.batch_size = place.end - place.begin})
      .samples->next_batch(refs);
  std::unordered_set<std::uint64_t> seen;
  std::erase_if(refs, [&](const SampleRef& ref) { return !seen.insert(ref.index).second; });
  return snapshot_->reader()->unloaded_batch(refs);
}

std::vector<StreamUse> OpenDataset::dry_run(EpochState state,
                                            std::optional<std::uint64_t> positions) const {
  check_streams_of_schedule(state.advanced(0, true));
  if (!state.order.schedule) {
    const std::vector<OpenStream> streams = streams_of(state);
    const std::uint64_t epoch_size = state.order.total_draws(),
                        end = positions.value_or(epoch_size);
    std::vector<StreamUse> uses;
    for (std::size_t i = 0; i < streams.size(); ++i) {
      if (state.order.draws[i] == 0) continue;
      const OpenStream& stream = streams[i];
      const std::uint64_t rows = order::scale(end, state.order.draws[i], 0, epoch_size);
      uses.push_back({stream.settings().name.empty() ? stream.url() : stream.settings().name, 0,
                      end, rows, order::scale(rows, stream.tokens(), 0, stream.items()),
                      static_cast<double>(rows) / static_cast<double>(stream.items())});
    }
    return uses;
  }
  const std::uint64_t least = positions.value_or(options_->schedule.back().from + 1);
  // The next epoch may have another size, which all later ones share.
  for (bool is_next = true; state.order.schedule->end < least; is_next = false) {
    const std::uint64_t left = least - state.order.schedule->end;
    const std::uint64_t epochs =
        is_next ? 1 : order::divide_up(left, std::max<std::uint64_t>(state.order.total_draws(), 1));
    state = following(state).start_of(state.order.epoch + epochs);
  }
  return scheduled_use(state.order, positions.value_or(state.order.schedule->end));
}

}  // namespace mdsio
