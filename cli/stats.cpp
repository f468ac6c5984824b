#include <mdsio/export.h>

#include "base/json_text.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/progress_line.h"
#include "cli/report.h"
#include "maintain/json_report.h"

namespace mdsio::cli {
namespace {

std::string to_text(double number) { return python_float(number); }
std::string to_text(std::integral auto number) { return cat(number); }

}  // namespace

void run_stats(const ArrowHooks& arrow, Command command) {
  std::string dataset;
  bool json = false;
  ExportTarget target{.parquet = arrow.write_parquet};
  StatsOptions options;
  command.dataset(dataset)
      .option("FILE", target.file,
              "A path or URL that ends in .parquet; without it, a table is printed")
      .list("--columns", options.columns, "Only these columns: a,b")
      .flag("--json", json, "Print the rows as JSON")
      .flag("--overwrite", target.overwrite, "Replace FILE if it exists")
      .storage(options.storage)
      .example("mds stats s3://bucket/corpus stats.parquet")
      .parse();

  ProgressLine progress;
  options.on_progress = progress.for_samples("Read");
  if (!target.file.empty()) {
    if (json) throw UsageError("--json prints the rows, so it takes no FILE");
    target.storage = options.storage;
    return export_stats(dataset, target, options);
  }
  const auto stats = dataset_stats(dataset, options);
  if (json) return print(json_report(stats));
  std::vector<Row> rows = {{"SHARD", "COLUMN", "STATISTIC", "VALUE"}};
  for (std::size_t i = 0; i < stats.size(); ++i) {
    for (const Statistic& statistic : stats[i].statistics) {
      rows.push_back({cat(i), statistic.column.value_or("-"), std::string(statistic.name),
                      std::visit([](auto number) { return to_text(number); }, statistic.value)});
    }
  }
  print(format_table(std::move(rows)));
}

}  // namespace mdsio::cli
