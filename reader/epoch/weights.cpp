#include "reader/epoch/weights.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "reader/epoch/stages.h"
#include "reader/order/order.h"

namespace mdsio {
namespace {

using Counts = std::vector<std::uint64_t>;
using order::Wide;

bool is_absolute(const Stream& stream) { return stream.repeat || stream.choose; }

void check_weight(const Stream& stream, std::size_t number) {
  if (stream.proportion.has_value() + stream.repeat.has_value() + stream.choose.has_value() > 1) {
    throw InvalidArgument(
        cat("stream ", number, " has more than one of proportion, repeat and choose; keep one"));
  }
  const double weight = stream.proportion.value_or(stream.repeat.value_or(0));
  if (!std::isfinite(weight) || weight < 0) {
    throw InvalidArgument(cat("stream ", number, ": ", stream.repeat ? "repeat" : "proportion",
                              " must be a finite number, not negative"));
  }
}

[[noreturn]] void refuse_size() {
  throw InvalidArgument(cat("an epoch can have at most ", order::kMaxEpochSize,
                            " samples; lower epoch_size, repeat or choose"));
}

std::uint64_t absolute_draws(const OpenStream& stream) {
  const Stream& settings = stream.settings();
  if (!settings.repeat) return settings.choose.value_or(stream.items());
  const double draws = *settings.repeat * static_cast<double>(stream.items());
  if (draws > static_cast<double>(order::kMaxEpochSize)) refuse_size();
  return static_cast<std::uint64_t>(draws);
}

/// The weights as whole numbers, so that the rest needs no floating point.
Counts relative_weights(const std::vector<OpenStream>& streams) {
  // A stream with more padding needs more rows for its share of the tokens.
  const auto in_items = [](const OpenStream& stream) {
    const double proportion = stream.settings().proportion.value_or(0);
    if (!stream.packed() || stream.items() == 0) return proportion;
    return proportion *
           (static_cast<double>(stream.items()) / static_cast<double>(stream.tokens()));
  };
  double largest = 0;
  for (const OpenStream& stream : streams) largest = std::max(largest, in_items(stream));
  Counts weights;
  for (const OpenStream& stream : streams) {
    weights.push_back(stream.settings().proportion
                          ? static_cast<std::uint64_t>(in_items(stream) / largest * 0x1p53)
                          : stream.items());
  }
  return weights;
}

/// Rounds the weights to whole samples of a global batch, unless that leaves a stream out.
Counts stratified_draws(const Counts& weights, std::uint64_t total, std::uint64_t global_batch) {
  const Counts portions = order::apportion(global_batch, weights);
  Counts draws = order::apportion(total % global_batch, portions);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (portions[i] == 0 && weights[i] > 0) return order::apportion(total, weights);
    draws[i] += total / global_batch * portions[i];
  }
  return draws;
}

}  // namespace

void check_weights(const std::vector<Stream>& streams, const DatasetOptions& options) {
  if (streams.empty()) throw InvalidArgument("a dataset needs at least one stream");
  for (std::size_t i = 0; i < streams.size(); ++i) {
    check_weight(streams[i], i);
    if (streams[i].proportion.has_value() != streams[0].proportion.has_value()) {
      throw InvalidArgument(cat("of streams 0 and ", i,
                                " only one has a proportion; give every stream a proportion, or "
                                "weigh them with repeat and choose"));
    }
    if (options.epoch_size && is_absolute(streams[i])) {
      throw InvalidArgument(cat("epoch_size conflicts with the repeat or choose of stream ", i,
                                "; leave epoch_size out, or give every stream a proportion"));
    }
  }
  if (std::ranges::all_of(streams, [](const Stream& stream) { return stream.proportion == 0.0; })) {
    throw InvalidArgument("every proportion is 0; raise at least one");
  }
}

Counts count_draws(const std::vector<OpenStream>& streams, const DatasetOptions& options,
                   std::uint64_t global_batch) {
  if (!options.schedule.empty()) return outline_draws(streams, options);
  Counts draws;
  std::uint64_t total = 0;
  for (const OpenStream& stream : streams) {
    draws.push_back(absolute_draws(stream));
    if (draws.back() > order::kMaxEpochSize - total) refuse_size();
    total += draws.back();
  }
  if (options.epoch_size || streams.front().settings().proportion) {
    if (total == 0 && options.epoch_size > 0) {
      throw InvalidArgument(cat(streams.front().url(), " has no samples to fill epoch_size with"));
    }
    total = options.epoch_size.value_or(total);
    if (total > order::kMaxEpochSize) refuse_size();
    const Counts weights = relative_weights(streams);
    draws = options.batching_method == Batching::kStratified
                ? stratified_draws(weights, total, global_batch)
                : order::apportion(total, weights);
  }
  for (std::size_t i = 0; i < streams.size(); ++i) {
    if (draws[i] > 0 && streams[i].items() == 0) {
      throw InvalidArgument(cat(streams[i].url(), " has no ",
                                streams[i].packed() ? "tokens" : "samples",
                                ", but its weight asks for ", draws[i], "; leave the stream out"));
    }
  }
  return draws;
}

}  // namespace mdsio
