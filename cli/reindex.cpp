#include <mdsio/reindex.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "maintain/json_report.h"

namespace mdsio::cli {

void run_reindex(Command command) {
  std::string folder;
  bool json = false;
  ReindexOptions options;
  command.option("FOLDER", folder, "A folder or URL that nobody writes to", Need::kRequired)
      .flag("--skip-bad", options.skip_bad,
            "Go on past a shard that is missing or damaged in the middle")
      .flag("--evolve", options.evolve, "Accept shards whose columns have grown")
      .flag("--dry-run", options.dry_run, "Only report")
      .json(json)
      .storage(options.storage)
      .example("mds reindex s3://bucket/parts/17 --dry-run")
      .parse();

  const ReindexResult result = reindex(folder, options);
  if (json) return print(json_report(result, options.dry_run));
  for (const std::string& problem : result.left_out) {
    print(cat("Left out: ", printable(problem), ".\n"));
  }
  print(cat(options.dry_run ? "Would index " : "Indexed ", counted(result.samples, "sample"),
            " in ", counted(result.shards, "shard"), ".\n"));
}

}  // namespace mdsio::cli
