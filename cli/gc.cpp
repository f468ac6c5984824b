#include <charconv>

#include <mdsio/gc.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "maintain/json_report.h"

namespace mdsio::cli {
namespace {

std::chrono::seconds parse_duration(std::string_view text) {
  constexpr std::pair<std::string_view, std::int64_t> kUnits[] = {
      {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}, {"w", 604800}};
  std::uint32_t count = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), count);
  for (const auto& [unit, seconds] : kUnits) {
    if (error == std::errc() && std::string_view(rest, text.end()) == unit) {
      return std::chrono::seconds(count * seconds);
    }
  }
  throw UsageError(cat("--older-than: ", quote(text), " is not a time like 0s, 30m, 12h or 7d"));
}

}  // namespace

void run_gc(Command command) {
  std::string dataset;
  std::optional<std::string> older_than;
  bool json = false;
  GcOptions options;
  command.dataset(dataset)
      .option("--older-than DURATION", older_than,
              "The grace period for readers and writers: 0s, 12h, 7d (the default)")
      .flag("--dry-run", options.dry_run, "Only list the files")
      .json(json)
      .storage(options.storage)
      .example("mds gc s3://bucket/corpus --older-than 2d --dry-run")
      .parse();

  if (older_than) options.older_than = parse_duration(*older_than);
  const GcResult result = collect_garbage(dataset, options);
  if (json) return print(json_report(result, options.dry_run));
  for (const std::string& file : result.files) print(printable(file) + '\n');
  print(cat(options.dry_run ? "Would remove " : "Removed ", counted(result.files.size(), "file"),
            " (", format_size(result.bytes), ").\n"));
  if (result.waiting_files != 0) {
    print(cat("Still within the grace period: ", counted(result.waiting_files, "file"), " (",
              format_size(result.waiting_bytes), ").\n"));
  }
}

}  // namespace mdsio::cli
