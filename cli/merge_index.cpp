#include <algorithm>

#include <mdsio/merge.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/programs.h"
#include "cli/report.h"
#include "maintain/json_report.h"

namespace mdsio::cli {
namespace {

void merge(Command command) {
  std::string root;
  bool json = false;
  MergeOptions options;
  command.option("ROOT", root, "A folder or URL", Need::kRequired)
      .option("PART", options.parts, "The parts; by default every dataset below ROOT")
      .flag("--copy", options.copy, "Copy a part that is outside ROOT to a folder below it")
      .flag("--skip-incomplete", options.skip_incomplete,
            "Pass over folders that have shards but no index")
      .flag("--evolve", options.evolve,
            "Accept parts with different columns; readers see null where a part lacks one")
      .flag("--dry-run", options.dry_run, "Only report")
      .json(json)
      .storage(options.storage)
      .example("mds-merge-index s3://bucket/corpus")
      .parse();

  // A shell sorts part10 before part2.
  std::ranges::sort(options.parts, natural_less);
  const MergeResult result = merge_index(root, options);
  if (json) return print(json_report(result, options.dry_run));
  const auto list = [](std::string_view label, const std::vector<std::string>& folders) {
    for (const std::string& folder : folders) print(cat(label, printable(folder), '\n'));
  };
  list("added     ", result.added);
  list("replaced  ", result.replaced);
  list("removed   ", result.removed);
  list("skipped   ", result.skipped);
  print(cat(!result.changed   ? "Nothing changed: "
            : options.dry_run ? "Would merge "
                              : "Merged ",
            counted(result.parts.size(), "part"), ", ", counted(result.samples, "sample"), " in ",
            counted(result.shards, "shard"), ".\n"));
  print(describe(result.report));
}

}  // namespace

int run_merge_index(const std::vector<std::string>& args) {
  return run_program("mds-merge-index", "Write ROOT/index.json over the datasets below ROOT", args,
                     merge);
}

}  // namespace mdsio::cli
