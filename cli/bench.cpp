#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cstdio>

#include <mdsio/warning.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/signals.h"
#include "maintain/json_report.h"
#include "maintain/measure.h"

namespace mdsio::cli {
namespace {

std::string format_seconds(double seconds) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.3f s", seconds);
  return text.data();
}

std::string format_rate(const Rate& rate) {
  return format_size(static_cast<std::uint64_t>(rate.per_second())) + "/s";
}

// The seconds that `bytes` take on `cores` cores, each working at `rate`.
double time_at(const Rate& rate, std::uint64_t bytes, std::size_t cores = 1) {
  if (rate.bytes == 0) return 0;
  return static_cast<double>(bytes) / rate.per_second() / static_cast<double>(cores);
}

nlohmann::ordered_json pass_json(const TimedEpoch& pass) {
  return {{"samples", pass.samples},
          {"bytes", pass.values.bytes},
          {"seconds", pass.values.seconds},
          {"first_batch_seconds", pass.first_batch_seconds},
          {"bytes_fetched", pass.counters.bytes_fetched},
          {"requests", pass.counters.requests},
          {"bytes_decoded", pass.counters.bytes_decoded}};
}

std::string describe_pass(const TimedEpoch& pass) {
  const auto per_second =
      static_cast<std::uint64_t>(Rate{pass.samples, pass.values.seconds}.per_second());
  return cat(counted(per_second, "sample"), "/s, ", format_rate(pass.values), " (",
             counted(pass.samples, "sample"), " in ", format_seconds(pass.values.seconds),
             "; first batch after ", format_seconds(pass.first_batch_seconds), ")\n");
}

void print_result(const Measurement& found, bool json) {
  const ReadCounters& cold = found.cold.counters;
  const double fetching = time_at(found.store, cold.bytes_fetched);
  const double decoding = time_at(found.decompression, cold.bytes_decoded, found.cores);
  const double rest = std::max(0.0, found.cold.values.seconds - fetching - decoding);
  if (json) {
    return print(json_line({{"open_seconds", found.open_seconds},
                            {"store_bytes_per_second", found.store.per_second()},
                            {"decompression_bytes_per_second", found.decompression.per_second()},
                            {"cores", found.cores},
                            {"first_pass", pass_json(found.cold)},
                            {"second_pass", pass_json(found.warm)},
                            {"fetching_seconds", fetching},
                            {"decompressing_seconds", decoding},
                            {"other_seconds", rest}}));
  }
  print(cat("Index          ", format_seconds(found.open_seconds), "\nFirst pass     ",
            describe_pass(found.cold), "Second pass    ", describe_pass(found.warm),
            "Store alone    ", format_rate(found.store), "\nCodec alone    ",
            found.decompression.bytes == 0 ? "not compressed"
                                           : format_rate(found.decompression) + " on one core",
            "\n\nAt those rates, and overlapping where they can, the first pass spent about\n  ",
            format_seconds(fetching), " fetching ", format_size(cold.bytes_fetched), " in ",
            counted(cold.requests, "request"), "\n  ", format_seconds(decoding), " decompressing ",
            format_size(cold.bytes_decoded), " on ", counted(found.cores, "core"), "\n  ",
            format_seconds(rest),
            " on the rest: latency, the disk, new memory and gathering batches\n"));
}

}  // namespace

void run_bench(Command command) {
  std::string dataset;
  DatasetOptions options{.world_size = 1};
  std::uint64_t batch_size = 256;
  std::uint64_t seconds = 10;
  bool in_order = false;
  bool json = false;
  StorageOptions storage;
  command.dataset(dataset)
      .option("--batch-size", batch_size, "Samples in a batch; 256 by default")
      .option("--seconds", seconds,
              "Read for so long, and then the same samples again; 10 by default")
      .list("--columns", options.columns, "Only these columns: a,b")
      .flag("--no-shuffle", in_order, "Read in the stored order")
      .json(json)
      .storage(storage)
      .example("mds bench s3://bucket/corpus --batch-size 32 --seconds 30")
      .parse();

  if (batch_size == 0) throw UsageError("--batch-size must be at least 1");
  options.batch_size = batch_size;
  options.shuffle = !in_order;
  Measurement found;
  unwind_on_signal([&] {  // So that the temporary cache is removed.
    found = measure_reading(dataset, storage, options, static_cast<double>(seconds));
  });
  print_result(found, json);
  const TimedEpoch& cold = found.cold;
  const std::uint64_t loaded = std::max(cold.counters.bytes_decoded, cold.counters.bytes_fetched);
  if (cold.values.seconds > static_cast<double>(seconds) && options.columns.empty() &&
      loaded > 2 * cold.values.bytes) {
    warn(cat("the time ended while the window was filling: ", format_size(loaded),
             " were loaded, and ", format_size(cold.values.bytes),
             " used. A whole epoch is faster than this. Raise --seconds"));
  }
}

}  // namespace mdsio::cli
