#include <mdsio/verify.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/progress_line.h"
#include "cli/report.h"
#include "maintain/json_report.h"

namespace mdsio::cli {
namespace {

struct Arguments {
  std::string dataset;
  bool json = false;
  VerifyOptions options;
};

void print_report(const VerifyResult& result, bool quick) {
  for (const BadShard& bad : result.bad) {
    print(cat(printable(bad.problem), " (samples ", bad.first_sample, ':',
              bad.first_sample + bad.samples, ")\n"));
  }
  print(cat("Checked ", quick ? "the sizes of " : "", counted(result.shards, "shard"),
            " of revision ", result.revision, ": ", counted(result.samples, "sample"), ", ",
            format_size(result.bytes), result.bad.empty() ? ". No damage found.\n" : ".\n"));
  if (result.unhashed_shards != 0 && !quick) {
    print(cat("Without a hash, so that a changed value would not show: ",
              counted(result.unhashed_shards, "shard"),
              ". `mds compact --hashes xxh3_64` adds one.\n"));
  }
}

void run(Arguments& args) {
  ProgressLine progress;
  args.options.on_progress = progress.for_samples("Checked");
  const VerifyResult result = verify(args.dataset, args.options);
  if (args.json) {
    print(json_report(result));
  } else {
    print_report(result, args.options.quick);
  }
  if (!result.bad.empty()) {
    throw CorruptData(cat("missing or damaged: ", result.bad.size(), " of ",
                          counted(result.shards, "shard"), ", first ", result.bad.front().file));
  }
}

}  // namespace

void add_verify(Command mds) {
  const auto args = std::make_shared<Arguments>();
  mds.subcommand("verify", "Check every hash, piece and sample, and name each bad shard")
      .option("DATASET", args->dataset, "A folder or URL", Need::kRequired)
      .flag("--quick", args->options.quick, "Only check that each shard exists and has its size")
      .flag("--json", args->json, "Report as JSON")
      .storage(args->options.storage)
      .example("mds verify s3://bucket/corpus")
      .run([args] { run(*args); });
}

}  // namespace mdsio::cli
