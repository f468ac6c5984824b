#include <algorithm>

#include <mdsio/index.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "maintain/json_report.h"
#include "store/http/dates.h"

namespace mdsio::cli {
namespace {

struct Arguments {
  std::string dataset;
  std::optional<std::uint64_t> limit;
  bool json = false;
  StorageOptions storage;
};

std::string describe_change(std::uint64_t before, std::uint64_t after) {
  return after < before ? cat('-', before - after) : cat('+', after - before);
}

void run(const Arguments& args) {
  std::vector<LogEntry> log = read_index(args.dataset, args.storage).state.log;
  std::ranges::reverse(log);
  const std::size_t shown = std::min(args.limit.value_or(log.size()), log.size());
  if (args.json) return print(json_report(std::span(log).first(shown)));
  if (log.empty()) return print("No commits: another tool wrote this index. It is revision 0.\n");
  std::vector<Row> rows = {
      {"REVISION", "TIME", "OPERATION", "SAMPLES", "CHANGE", "LINEAGE", "COMMIT"}};
  for (std::size_t i = 0; i < shown; ++i) {
    const LogEntry& entry = log[i];
    const bool is_oldest = i + 1 == log.size();
    rows.push_back({cat(entry.revision), net::iso_date(entry.time), entry.operation,
                    cat(entry.samples),
                    is_oldest && entry.revision > 1
                        ? ""
                        : describe_change(is_oldest ? 0 : log[i + 1].samples, entry.samples),
                    entry.lineage, entry.id});
  }
  print(format_table(std::move(rows)));
}

}  // namespace

void add_log(Command mds) {
  const auto args = std::make_shared<Arguments>();
  mds.subcommand("log", "Show a dataset's recent commits, newest first")
      .option("DATASET", args->dataset, "A folder or URL", Need::kRequired)
      .option("--limit", args->limit, "Show at most so many")
      .flag("--json", args->json, "Report as JSON")
      .storage(args->storage)
      .example("mds log s3://bucket/corpus --limit 10")
      .run([args] { run(*args); });
}

}  // namespace mdsio::cli
