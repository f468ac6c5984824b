#include <mdsio/export.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/progress_line.h"
#include "cli/report.h"

namespace mdsio::cli {
namespace {

struct Arguments {
  std::string dataset;
  std::optional<std::string> columns;
  ExportTarget target;
  ExportOptions options;
};

void run(Arguments& args) {
  if (args.columns) args.options.columns = split_list(*args.columns, "--columns");
  if (args.target.file.empty() || args.target.file == "-") {
    if (args.target.compression) throw UsageError("--compression needs a FILE");
    export_json_lines(args.dataset, print, args.options);
    return;
  }
  ProgressLine progress;
  args.options.on_progress = progress.for_samples("Exported");
  args.target.storage = args.options.storage;
  const std::uint64_t samples = export_dataset(args.dataset, args.target, args.options);
  print(cat("Exported ", counted(samples, "sample"), ".\n"));
}

}  // namespace

void add_export(Command mds, const ArrowHooks& arrow) {
  const auto args = std::make_shared<Arguments>();
  args->target.parquet = arrow.write_parquet;
  mds.subcommand("export", "Write a dataset out as JSON Lines or Parquet")
      .option("DATASET", args->dataset, "A folder or URL", Need::kRequired)
      .option("FILE", args->target.file,
              "A path or URL that ends in .jsonl, .jsonl.gz, .jsonl.zst or .parquet; without it, "
              "JSON Lines go to standard output")
      .option("--columns", args->columns, "Only these columns, in this order: a,b")
      .option("--revision", args->options.revision, "The dataset as it was at this revision")
      .option("--compression", args->target.compression,
              "For Parquet: zstd (the default), zstd:9, snappy, gzip, brotli, lz4 or none")
      .flag("--json-as-text", args->options.json_as_text,
            "In Parquet, leave json columns as JSON text instead of finding their type")
      .flag("--overwrite", args->target.overwrite, "Replace FILE if it exists")
      .storage(args->options.storage)
      .example("mds export s3://bucket/corpus corpus.parquet --columns id,text")
      .run([args] { run(*args); });
}

}  // namespace mdsio::cli
