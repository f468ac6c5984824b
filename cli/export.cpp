#include <mdsio/export.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/progress_line.h"
#include "cli/report.h"

namespace mdsio::cli {

void run_export(const ArrowHooks& arrow, Command command) {
  std::string dataset;
  ExportTarget target{.parquet = arrow.write_parquet};
  ExportOptions options;
  command.dataset(dataset)
      .option("FILE", target.file,
              "A path or URL that ends in .jsonl, .jsonl.gz, .jsonl.zst or .parquet; without it, "
              "JSON Lines go to standard output")
      .list("--columns", options.columns, "Only these columns, in this order: a,b")
      .revision("--revision", options.revision, options.tag,
                "The dataset as it was at this revision")
      .option("--where SQL", options.where,
              "Only the samples for which this SQL expression is true")
      .option("--view NAME", options.view, "Only the samples of this view")
      .option("--compression CODEC", target.compression,
              "For Parquet: zstd (the default), zstd:9, snappy, gzip, brotli, lz4 or none")
      .flag("--json-as-text", options.json_as_text,
            "In Parquet, leave json columns as JSON text instead of finding their type")
      .flag("--overwrite", target.overwrite, "Replace FILE if it exists")
      .storage(options.storage)
      .example("mds export s3://bucket/corpus corpus.parquet --columns id,text")
      .parse();

  if (target.file.empty() || target.file == "-") {
    if (target.compression) throw UsageError("--compression needs a FILE");
    export_json_lines(dataset, print, options);
    return;
  }
  ProgressLine progress;
  options.on_progress = progress.for_samples("Exported");
  target.storage = options.storage;
  const std::uint64_t samples = export_dataset(dataset, target, options);
  print(cat("Exported ", counted(samples, "sample"), ".\n"));
}

}  // namespace mdsio::cli
