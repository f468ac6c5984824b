#include <mdsio/verify.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/progress_line.h"
#include "cli/report.h"
#include "maintain/json_report.h"

namespace mdsio::cli {
namespace {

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

}  // namespace

void run_verify(Command command) {
  std::string dataset;
  bool json = false;
  VerifyOptions options;
  command.dataset(dataset)
      .flag("--quick", options.quick, "Only check that each shard exists and has its size")
      .json(json)
      .storage(options.storage)
      .example("mds verify s3://bucket/corpus")
      .parse();

  ProgressLine progress;
  options.on_progress = progress.for_samples("Checked");
  const VerifyResult result = verify(dataset, options);
  if (json) {
    print(json_report(result));
  } else {
    print_report(result, options.quick);
  }
  if (!result.bad.empty()) {
    throw CorruptData(cat("missing or damaged: ", result.bad.size(), " of ",
                          counted(result.shards, "shard"), ", first ", result.bad.front().file));
  }
}

}  // namespace mdsio::cli
