#include <mdsio/columns.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/report.h"
#include "maintain/json_report.h"

namespace mdsio::cli {

void run_add_columns(const ArrowHooks& arrow, Command command) {
  std::string dataset;
  std::vector<std::string> inputs, removed;
  std::optional<std::string> columns;
  bool json = false;
  InputArguments input;
  ColumnFilesOptions options;
  command.dataset(dataset)
      .option("INPUT", inputs, "Files, folders or URLs, in any format that `mds append` reads")
      .option("--on COLUMN", options.on,
              "The column that joins rows to samples; without it, row i is for sample i")
      .revision("--revision", options.revision, options.tag,
                "Fail if the samples have had other numbers since this revision or tag")
      .option("--columns LIST", columns,
              "The keys to add, with or without encodings: score=float32")
      .option("--compression CODEC", options.compression,
              "zstd (the default), zstd:7, lz4, none and so on")
      .list("--remove", removed, "Instead, remove these added columns: a,b")
      .json(json)
      .storage(options.storage);
  input.declare(command);
  command.example("mds add-columns s3://bucket/corpus scores/ --on id").parse();

  if (inputs.empty() == removed.empty()) throw UsageError("give either INPUT or --remove");
  if (inputs.empty()) {
    remove_columns(dataset, removed, options.storage);
    return print(json ? "{}\n" : cat("Removed ", counted(removed.size(), "column"), ".\n"));
  }
  if (columns) options.columns = parse_columns(*columns);
  if (options.compression == "none") options.compression = "";
  ProgressLine progress;
  options.input = input.options(arrow, progress);
  const AddColumnsResult result = add_columns_from_files(dataset, inputs, options);
  ProgressLine::erase();
  if (json) return print(json_report(result));
  if (result.unused_rows != 0) {
    print(cat("Passed over ", counted(result.unused_rows, "row"), " that no sample needs.\n"));
  }
  print(cat("Added ", printable(Schema(result.columns).describe()), " to ",
            counted(result.samples, "sample"), ".\n"));
}

}  // namespace mdsio::cli
