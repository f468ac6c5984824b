#include <mdsio/export.h>

#include "base/json_text.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/progress_line.h"
#include "cli/report.h"
#include "maintain/json_report.h"

namespace mdsio::cli {
namespace {

struct Arguments {
  std::string dataset;
  std::optional<std::string> columns;
  bool json = false;
  ExportTarget target;
  StatsOptions options;
};

std::string to_text(double number) { return python_float(number); }
std::string to_text(std::integral auto number) { return cat(number); }

void run(Arguments& args) {
  if (args.columns) args.options.columns = split_list(*args.columns, "--columns");
  ProgressLine progress;
  args.options.on_progress = progress.for_samples("Read");
  if (!args.target.file.empty()) {
    if (args.json) throw UsageError("--json prints the rows, so it takes no FILE");
    args.target.storage = args.options.storage;
    return export_stats(args.dataset, args.target, args.options);
  }
  const auto stats = dataset_stats(args.dataset, args.options);
  if (args.json) return print(json_report(stats));
  std::vector<Row> rows = {{"SHARD", "COLUMN", "STATISTIC", "VALUE"}};
  for (std::size_t i = 0; i < stats.size(); ++i) {
    for (const Statistic& statistic : stats[i].statistics) {
      rows.push_back({cat(i), statistic.column.value_or("-"), std::string(statistic.name),
                      std::visit([](auto number) { return to_text(number); }, statistic.value)});
    }
  }
  print(format_table(std::move(rows)));
}

}  // namespace

void add_stats(Command mds, const ArrowHooks& arrow) {
  const auto args = std::make_shared<Arguments>();
  args->target.parquet = arrow.write_parquet;
  mds.subcommand("stats", "Give one row for each shard, column and statistic")
      .option("DATASET", args->dataset, "A folder or URL", Need::kRequired)
      .option("FILE", args->target.file,
              "A path or URL that ends in .parquet; without it, a table is printed")
      .option("--columns", args->columns, "Only these columns: a,b")
      .flag("--json", args->json, "Print the rows as JSON")
      .flag("--overwrite", args->target.overwrite, "Replace FILE if it exists")
      .storage(args->options.storage)
      .example("mds stats s3://bucket/corpus stats.parquet")
      .run([args] { run(*args); });
}

}  // namespace mdsio::cli
