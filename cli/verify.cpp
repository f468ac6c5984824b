// mds verify and mds checksum.
#include <mdsio/checksum.h>
#include <mdsio/verify.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/progress_line.h"
#include "cli/report.h"
#include "maintain/json_report.h"

namespace mdsio::cli {
namespace {

void print_bad(const std::vector<BadShard>& shards) {
  for (const BadShard& bad : shards) {
    print(cat(printable(bad.problem), " (samples ", bad.first_sample, ':',
              bad.first_sample + bad.samples, ")\n"));
  }
}

void fail_if_bad(const std::vector<BadShard>& bad, std::uint64_t shards) {
  if (bad.empty()) return;
  throw CorruptData(cat("missing or damaged: ", bad.size(), " of ", counted(shards, "shard"),
                        ", first ", bad.front().file));
}

void print_report(const VerifyResult& result, bool quick) {
  print_bad(result.bad);
  print(cat("Checked ", quick ? "the sizes of " : "", counted(result.shards, "shard"),
            " of revision ", result.revision, ": ", counted(result.samples, "sample"), ", ",
            format_size(result.bytes), result.bad.empty() ? ". No damage found.\n" : ".\n"));
  if (result.unhashed_shards != 0 && !quick) {
    print(cat("Without a hash, so that only checksums can show a changed value: ",
              counted(result.unhashed_shards, "shard"),
              ". `mds compact --hashes xxh3_64` adds one.\n"));
  }
  if (result.shards_without_checksums != 0) {
    print(cat("Without block checksums, so that a read of a part is not checked: ",
              counted(result.shards_without_checksums, "shard"), ". `mds checksum` adds them.\n"));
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
  fail_if_bad(result.bad, result.shards);
}

void run_checksum(Command command) {
  std::string dataset;
  bool json = false;
  ChecksumOptions options;
  command.dataset(dataset)
      .json(json)
      .storage(options.storage)
      .example("mds checksum s3://bucket/corpus")
      .parse();
  ProgressLine progress;
  options.on_progress = progress.for_samples("Checked");
  const ChecksumResult result = add_checksums(dataset, options);
  if (json) {
    print(json_report(result));
  } else {
    print_bad(result.bad);
    print(cat("Added checksums to ", result.added, " of ", counted(result.shards, "shard"),
              " of revision ", result.revision,
              result.bad.empty() ? ". Every uncompressed shard has them.\n" : ".\n"));
  }
  fail_if_bad(result.bad, result.shards);
}

}  // namespace mdsio::cli
