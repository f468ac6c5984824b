#include "base/text.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/report.h"
#include "maintain/json_report.h"

namespace mdsio::cli {

void run_partition(const ArrowHooks& arrow, Command command) {
  std::string source;
  std::string out;
  bool json = false;
  InputArguments input;
  PartitionOptions options;
  command
      .option("INPUT", source, "A file, folder or URL as for append, or - for a pipe",
              Need::kRequired)
      .option("OUT", out, "A folder or URL for the parts", Need::kRequired)
      .option("--parts", options.parts, "How many; fewer are made if there are few rows",
              Need::kRequired)
      .option("--stratify KEY", options.stratify, "A key whose values are each spread evenly")
      .json(json)
      .storage(options.storage);
  input.declare(command);
  command.example("mds partition reviews.jsonl parts/ --parts 16 --stratify language").parse();

  if (options.parts < 1 || options.parts > PartitionOptions::kMaxParts) {
    throw UsageError("--parts must be from 1 to 10,000");
  }
  ProgressLine progress;
  options.input = input.options(arrow, progress);
  const PartitionResult result = partition_records(source, out, options);
  ProgressLine::erase();
  if (json) return print(json_report(result));

  print(describe(result.passed_over));
  std::uint64_t rows = 0;
  for (const auto& part : result.parts) {
    print(cat(part.file, "  ", counted(part.rows, "row"), '\n'));
    rows += part.rows;
  }
  print(cat("Split ", counted(rows, "row"), " into ", counted(result.parts.size(), "part"),
            options.stratify ? cat(", with ", counted(result.labels, "label"), " and ",
                                   counted(result.unlabelled_rows, "row"), " without one")
                             : "",
            ".\n"));
}

}  // namespace mdsio::cli
