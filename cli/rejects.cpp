#include <map>

#include <mdsio/index.h>
#include <mdsio/rejects.h>

#include "base/json_text.h"
#include "base/json_tokenizer.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "maintain/json_report.h"

namespace mdsio::cli {
namespace {

// The text at `key` in a line of a rejects file, or "?" if someone has edited the file.
std::string text_at(std::span<const Bytes> members, Bytes key) {
  for (std::size_t i = 0; i + 1 < members.size(); i += 2) {
    if (unquote_json(members[i]) != key || !members[i + 1].starts_with('"')) continue;
    return unquote_json(members[i + 1]).value_or("?");
  }
  return "?";
}

void print_summary(const std::string& dataset, const StorageOptions& storage) {
  std::map<std::pair<std::string, std::string>, std::uint64_t> counts;
  std::string line;
  const auto count_line = [&] {
    const bool is_object = line.starts_with('{') && !find_json_error(line);
    const auto members = is_object ? split_json(line) : std::vector<Bytes>();
    ++counts[{text_at(members, "file"), text_at(members, "reason")}];
    line.clear();
  };
  const auto take = [&](Bytes bytes) {
    for (std::size_t end = 0; (end = bytes.find('\n')) != Bytes::npos;) {
      line += bytes.substr(0, end);
      bytes.remove_prefix(end + 1);
      count_line();
    }
    line += bytes;
  };
  read_rejects(dataset, take, storage);
  if (!line.empty()) count_line();
  std::vector<Row> rows = {{"ROWS", "FILE", "REASON"}};
  for (const auto& [key, count] : counts) rows.push_back({cat(count), key.first, key.second});
  print(format_table(std::move(rows)));
}

void print_purged(const PurgeResult& result, bool dry_run) {
  for (const std::string& file : result.files) print(printable(file) + '\n');
  print(cat(dry_run ? "Would remove " : "Removed ", counted(result.files.size(), "file"),
            " of rejected rows (", format_size(result.bytes), "). The counts stay.\n"));
  for (const auto& [url, reason] : result.remaining) {
    print(cat("Remains: ", printable(url), ": ", printable(reason), '\n'));
  }
  print("The inputs, copies of the dataset and a bucket's old versions are not touched.\n");
}

}  // namespace

void run_rejects(Command command) {
  std::string dataset;
  bool summary = false, purge = false, json = false;
  PurgeOptions options;
  command.dataset(dataset)
      .flag("--summary", summary, "Count the rows by input file and reason")
      .flag("--purge", purge, "Remove the rows from the store for good; the counts stay")
      .flag("--dry-run", options.dry_run, "With --purge: only list the files")
      .flag("--json", json, "With --purge: report as JSON")
      .storage(options.storage)
      .example("mds rejects s3://bucket/corpus --summary\nmds rejects s3://bucket/corpus --purge")
      .parse();

  if (summary && (purge || json))
    throw UsageError("--summary goes with neither --purge nor --json");
  if (options.dry_run && !purge) throw UsageError("--dry-run needs --purge");
  if (purge) {
    const PurgeResult result = purge_rejects(dataset, options);
    return json ? print(json_report(result, options.dry_run))
                : print_purged(result, options.dry_run);
  }
  const Report report = read_index(dataset, options.storage).report();
  if (report.rejects.empty()) {
    return note(report.rejected.empty()
                    ? "No row was rejected."
                    : cat("Rejected ", counted(report.rejected_rows(), "row"), ", since purged."));
  }
  summary ? print_summary(dataset, options.storage) : read_rejects(dataset, print, options.storage);
}

}  // namespace mdsio::cli
