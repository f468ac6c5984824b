#include <algorithm>

#include <mdsio/index.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "maintain/json_report.h"
#include "store/http/dates.h"

namespace mdsio::cli {
namespace {

std::string describe_change(std::uint64_t before, std::uint64_t after) {
  return after < before ? cat('-', before - after) : cat('+', after - before);
}

std::string describe_inputs(const LogEntry& entry) {
  std::string text;
  for (const std::string& input : entry.inputs) text += cat(text.empty() ? "" : ", ", input);
  if (entry.input_count <= entry.inputs.size()) return text;
  return cat(text, " and ", entry.input_count - entry.inputs.size(), " more");
}

}  // namespace

void run_log(Command command) {
  std::string dataset;
  std::uint64_t limit = UINT64_MAX;
  bool json = false;
  StorageOptions storage;
  command.dataset(dataset)
      .option("--limit", limit, "Show at most so many")
      .json(json)
      .storage(storage)
      .example("mds log s3://bucket/corpus --limit 10")
      .parse();

  std::vector<LogEntry> log = read_index(dataset, storage).state.log;
  std::ranges::reverse(log);
  const std::size_t shown = std::min<std::uint64_t>(limit, log.size());
  if (json) return print(json_report(std::span(log).first(shown)));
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
    if (entry.inputs.empty()) continue;
    rows.back().push_back(describe_inputs(entry));
    if (rows.front().size() < rows.back().size()) rows.front().emplace_back("INPUTS");
  }
  print(format_table(std::move(rows)));
}

}  // namespace mdsio::cli
