#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/report.h"
#include "maintain/json_report.h"

namespace mdsio::cli {
namespace {

struct Arguments {
  std::string source;
  std::string out;
  bool json = false;
  InputArguments input;
  PartitionOptions options;
};

PartitionResult split(Arguments& args, const ArrowHooks& arrow) {
  ProgressLine progress;
  args.options.input = args.input.options(arrow, progress);
  return partition_records(args.source, args.out, args.options);
}

void run(Arguments& args, const ArrowHooks& arrow) {
  if (args.options.parts < 1 || args.options.parts > PartitionOptions::kMaxParts) {
    throw UsageError("--parts must be from 1 to 10,000");
  }
  const PartitionResult result = split(args, arrow);
  std::uint64_t rows = 0;
  auto parts = nlohmann::ordered_json::array();
  for (const auto& part : result.parts) {
    rows += part.rows;
    parts.push_back({{"file", part.file}, {"rows", part.rows}});
  }
  if (args.json) {
    return print(json_line({{"parts", parts},
                            {"labels", result.labels},
                            {"unlabelled_rows", result.unlabelled_rows},
                            {"ignored", result.ignored}}));
  }
  print(describe_ignored(result.ignored));
  for (const auto& part : result.parts)
    print(cat(part.file, "  ", counted(part.rows, "row"), '\n'));
  print(cat("Split ", counted(rows, "row"), " into ", counted(result.parts.size(), "part"),
            args.options.stratify ? cat(", with ", counted(result.labels, "label"), " and ",
                                        counted(result.unlabelled_rows, "row"), " without one")
                                  : "",
            ".\n"));
}

}  // namespace

void add_partition(Command mds, const ArrowHooks& arrow) {
  const auto args = std::make_shared<Arguments>();
  Command command =
      mds.subcommand("partition", "Split records into JSON Lines files, to append in parallel");
  command
      .option("INPUT", args->source, "A file, folder or URL as for append, or - for a pipe",
              Need::kRequired)
      .option("OUT", args->out, "A folder or URL for the parts", Need::kRequired)
      .option("--parts", args->options.parts, "How many; fewer are made if there are few rows",
              Need::kRequired)
      .option("--stratify", args->options.stratify, "A key whose values are each spread evenly")
      .flag("--json", args->json, "Report as JSON")
      .storage(args->options.storage);
  args->input.declare(command);
  command.example("mds partition reviews.jsonl parts/ --parts 16 --stratify language")
      .run([args, &arrow] { run(*args, arrow); });
}

}  // namespace mdsio::cli
