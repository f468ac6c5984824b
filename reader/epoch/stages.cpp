#include "reader/epoch/stages.h"

#include <cmath>
#include <iomanip>
#include <set>
#include <sstream>

#include "base/text.h"
#include "reader/order/interleaving.h"
#include "reader/order/keyed.h"
#include "reader/order/scheduled_mix.h"

namespace mdsio {
namespace {

using order::Schedule;
using Shares = std::map<std::string, std::uint64_t>;

void check_stream(const Stream& stream, std::size_t number) {
  if (stream.name.empty()) {
    throw InvalidArgument(
        cat("a schedule knows streams by their names, so give stream ", number, " a name"));
  }
  if (stream.proportion || stream.repeat || stream.choose) {
    throw InvalidArgument(cat("the stream ", quote(stream.name), " has a weight of its own, but ",
                              "the schedule has the weights; leave it out"));
  }
  if (stream.indices) {
    throw InvalidArgument(cat("the stream ", quote(stream.name), " has indices, which a schedule ",
                              "cannot follow; store them as a view with make_view, and read that"));
  }
}

void check_stage(const Stage& stage) {
  bool has_weight = false;
  for (const auto& [name, weight] : stage.weights) {
    has_weight |= weight > 0;
    if (std::isfinite(weight) && weight >= 0) continue;
    throw InvalidArgument(cat("in the stage from ", stage.from, ", the weight of ", quote(name),
                              " must be a finite number, not negative"));
  }
  if (!has_weight) {
    throw InvalidArgument(cat("the stage from ", stage.from, " has no weight above 0; raise one"));
  }
}

Shares shares_of(const Stage& stage) {
  double largest = 0;
  for (const auto& [name, weight] : stage.weights) largest = std::max(largest, weight);
  std::vector<std::uint64_t> whole;
  whole.reserve(stage.weights.size());
  for (const auto& [name, weight] : stage.weights) {
    whole.push_back(static_cast<std::uint64_t>(weight / largest * 0x1p53));
  }
  whole = order::apportion(Schedule::kAllShares, whole);
  Shares shares;
  for (auto share = whole.begin(); const auto& [name, weight] : stage.weights) {
    if (*share > 0) shares[name] = *share;
    ++share;
  }
  return shares;
}

// The weights 4 and 1 may be rounded otherwise than 0.8 and 0.2.
bool are_alike(const Shares& one, const Shares& other) {
  return std::ranges::equal(one, other, [](const auto& a, const auto& b) {
    return a.first == b.first && std::max(a.second, b.second) - std::min(a.second, b.second) <= 2;
  });
}

std::string describe(const Shares& shares) {
  std::ostringstream text;
  for (const auto& [name, share] : shares) {
    text << (text.tellp() == 0 ? "{" : ", ") << quote(name) << ": " << std::setprecision(8)
         << static_cast<double>(share) / Schedule::kAllShares;
  }
  return text.str() + '}';
}

void check_past(const Stages& stages, const Stages& past, std::uint64_t agreed) {
  std::set<std::uint64_t> changes;
  for (const Stages* each : {&stages, &past}) {
    for (const Schedule::Stage& stage : *each) changes.insert(stage.from);
  }
  for (const std::uint64_t from : changes) {
    if (from >= agreed) return;
    const Shares &was = order::in_force(past, from).shares,
                 &is = order::in_force(stages, from).shares;
    if (are_alike(was, is)) continue;
    throw InvalidArgument(cat("the schedule contradicts the checkpoint: from position ", from,
                              " on, the run had the weights ", describe(was),
                              ", but the schedule gives ", describe(is),
                              ". Leave the stages before position ", agreed,
                              " as they were, and begin any change there or later"));
  }
}

}  // namespace

void check_schedule(const std::vector<Stream>& streams, const DatasetOptions& options) {
  const std::vector<Stage>& schedule = options.schedule;
  if (schedule.empty()) return;
  std::set<std::string> names;
  for (const Stream& stream : streams) {
    check_stream(stream, names.size());
    if (names.insert(stream.name).second) continue;
    throw InvalidArgument(cat("two streams have the name ", quote(stream.name), "; rename one"));
  }
  if (options.batching_method != Batching::kRandom ||
      options.sampling_method != Sampling::kBalanced) {
    throw InvalidArgument(
        "a schedule decides how the streams are mixed and sampled, so leave out "
        "batching_method and sampling_method");
  }
  if (schedule.front().from != 0) {
    throw InvalidArgument(cat("the schedule's first stage is from ", schedule.front().from,
                              ", but must be from 0. A resumed run lists its past stages too"));
  }
  for (std::size_t i = 0; i < schedule.size(); ++i) {
    check_stage(schedule[i]);
    if (i == 0 || schedule[i].from > schedule[i - 1].from) continue;
    throw InvalidArgument(cat("the stage from ", schedule[i].from, " follows that from ",
                              schedule[i - 1].from, "; give the stages rising positions"));
  }
}

const OpenStream* find_named(const std::vector<OpenStream>& streams, const std::string& name) {
  const auto found = std::ranges::find(streams, name, [](const OpenStream& stream) -> const auto& {
    return stream.settings().name;
  });
  return found == streams.end() ? nullptr : &*found;
}

std::optional<std::string> missing_stream(const std::vector<Stage>& schedule,
                                          const std::vector<OpenStream>& streams,
                                          std::uint64_t position) {
  for (const Stage& stage : std::span(&order::in_force(schedule, position), &schedule.back() + 1)) {
    for (const auto& [name, weight] : stage.weights) {
      if (weight == 0 || find_named(streams, name) != nullptr) continue;
      std::string known;
      for (const OpenStream& stream : streams) {
        known += cat(known.empty() ? "" : ", ", quote(stream.settings().name));
      }
      return cat("the stage from ", stage.from, " needs a stream ", quote(name),
                 ", but the dataset has only ", known, ". A stream may be left out only when a ",
                 "loaded checkpoint lies past all of its stages");
    }
  }
  return std::nullopt;
}

Stages stages_of(const std::vector<Stage>& schedule, std::uint64_t end, const Stages& past,
                 std::uint64_t agreed) {
  Stages given, stages;
  for (const Stage& stage : schedule) {
    if (stage.from < end || given.empty()) given.push_back({stage.from, shares_of(stage)});
  }
  check_past(given, past, agreed);
  const auto is_past = [&](const Schedule::Stage& stage) { return stage.from < agreed; };
  std::ranges::copy_if(past, std::back_inserter(stages), is_past);
  std::ranges::remove_copy_if(given, std::back_inserter(stages), is_past);
  return stages;
}

std::vector<std::uint64_t> outline_draws(const std::vector<OpenStream>& streams,
                                         const DatasetOptions& options) {
  if (const auto missing = missing_stream(options.schedule, streams, UINT64_MAX)) {
    throw InvalidArgument(*missing);
  }
  std::uint64_t items = 0;
  for (const OpenStream& stream : streams) items += stream.items();
  if (options.epoch_size > order::kMaxEpochSize) {
    throw InvalidArgument(cat("epoch_size must be at most ", order::kMaxEpochSize));
  }
  for (const Stage& stage : options.schedule) {
    Shares shares = shares_of(stage);
    std::vector<std::uint64_t> weights;
    weights.reserve(streams.size());
    for (const OpenStream& stream : streams) {
      weights.push_back(stream.items() > 0 ? shares[stream.settings().name] : 0);
    }
    if (std::ranges::max(weights) > 0)
      return order::apportion(options.epoch_size.value_or(items), weights);
  }
  throw InvalidArgument("all streams that the schedule names are empty");
}

std::vector<StreamUse> scheduled_use(const order::Settings& settings, std::uint64_t positions) {
  const Schedule& schedule = settings.schedule.value();
  const order::ScheduledMix mix(schedule, settings.lanes, settings.seed);
  // Where one of a list of changes stops being in force.
  const auto end_of = [&](const auto& change, const auto& changes) {
    return &change == &changes.back() ? positions : std::min(positions, (&change + 1)->from);
  };
  std::vector<StreamUse> uses;
  for (const Schedule::Stage& stage : schedule.stages) {
    if (stage.from >= positions) break;
    for (const auto& [name, share] : stage.shares) {
      const auto stream = schedule.streams.find(name);
      const auto number =
          static_cast<std::uint32_t>(std::distance(schedule.streams.begin(), stream));
      StreamUse use{name, stage.from, end_of(stage, schedule.stages)};
      for (const order::StreamSize& size : stream->second.sizes) {
        const std::uint64_t begin = std::max(use.begin, size.from);
        const std::uint64_t end = std::min(use.end, end_of(size, stream->second.sizes));
        if (begin >= end) continue;
        const std::uint64_t rows = mix.cursor(number, end) - mix.cursor(number, begin);
        use.rows += rows;
        use.tokens += order::scale(rows, size.tokens, 0, size.items);
        use.passes += static_cast<double>(rows) / static_cast<double>(size.items);
      }
      uses.push_back(std::move(use));
    }
  }
  return uses;
}

}  // namespace mdsio
