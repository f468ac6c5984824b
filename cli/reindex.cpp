#include <mdsio/reindex.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "maintain/json_report.h"

namespace mdsio::cli {
namespace {

struct Arguments {
  std::string folder;
  bool json = false;
  ReindexOptions options;
};

void run(const Arguments& args) {
  const ReindexResult result = reindex(args.folder, args.options);
  if (args.json) return print(json_report(result, args.options.dry_run));
  for (const std::string& problem : result.left_out) {
    print(cat("Left out: ", printable(problem), ".\n"));
  }
  print(cat(args.options.dry_run ? "Would index " : "Indexed ", counted(result.samples, "sample"),
            " in ", counted(result.shards, "shard"), ".\n"));
}

}  // namespace

void add_reindex(Command mds) {
  const auto args = std::make_shared<Arguments>();
  mds.subcommand("reindex", "Build an index from the shards that a crashed writer left")
      .option("FOLDER", args->folder, "A folder or URL that nobody writes to", Need::kRequired)
      .flag("--skip-bad", args->options.skip_bad,
            "Go on past a shard that is missing or damaged in the middle")
      .flag("--dry-run", args->options.dry_run, "Only report")
      .flag("--json", args->json, "Report as JSON")
      .storage(args->options.storage)
      .example("mds reindex s3://bucket/parts/17 --dry-run")
      .run([args] { run(*args); });
}

}  // namespace mdsio::cli
