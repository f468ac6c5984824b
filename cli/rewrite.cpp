// `mds compact` and `mds delete`.
#include <mdsio/rewrite.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/progress_line.h"
#include "cli/report.h"
#include "cli/sample_list.h"
#include "maintain/json_report.h"

namespace mdsio::cli {
namespace {

void report(const RewriteResult& result, bool dry_run) {
  const std::string old =
      cat(counted(result.old_shards, "shard"), " (", format_size(result.old_bytes), ')');
  if (result.old_shards == 0) return print("Nothing to do.\n");
  if (dry_run) return print(cat("Would rewrite ", old, ".\n"));
  print(cat("Rewrote ", old, " as ", counted(result.new_shards, "shard"), " (",
            format_size(result.new_bytes), "). Revision ", result.revision, " has ",
            counted(result.samples, "sample"), ".\nThe old files stay until `mds gc`.\n"));
}

}  // namespace

void run_compact(Command command) {
  std::string dataset;
  std::optional<std::string> hashes;
  std::optional<std::string> size_limit, piece_size;
  bool json = false;
  CompactOptions options;
  command.dataset(dataset)
      .option("--compression CODEC", options.compression,
              "Give every shard this codec: zstd, zstd:7, lz4, gz, bz2, br, snappy or none")
      .option("--hashes LIST", hashes, "Give every shard these hashes: xxh3_64,sha256 or none")
      .option("--size-limit SIZE", size_limit,
              "Join shards up to this size and split larger ones, such as 64mb")
      .option("--piece-size SIZE", piece_size,
              "Let random access decompress so much at a time, such as 4kb")
      .flag("--dry-run", options.dry_run, "Only report")
      .json(json)
      .storage(options.storage)
      .example("mds compact s3://bucket/corpus --compression zstd --size-limit 64mb")
      .parse();

  if (options.compression == "none") options.compression = "";
  if (hashes) {
    options.hashes.emplace();
    for_each_item(*hashes, [&](std::string_view name) {
      if (name != "none") options.hashes->emplace_back(name);
    });
  }
  options.size_limit = size_option("--size-limit", size_limit);
  options.piece_size = size_option("--piece-size", piece_size);
  ProgressLine progress;
  options.on_progress = progress.for_samples("Rewrote");
  const RewriteResult result = compact(dataset, options);
  if (json) return print(json_report(result, options.dry_run));
  report(result, options.dry_run);
}

void run_delete(Command command) {
  std::string dataset;
  SampleListArguments list;
  bool json = false;
  DeleteSelection selection;
  DeleteOptions options;
  list.declare(command.dataset(dataset));
  command
      .revision("--revision", selection.revision, selection.tag,
                "The revision in which the numbers were chosen; `mds info` shows it")
      .option("--where SQL", selection.where, "The samples for which this SQL expression is true")
      .option("--duplicates COLUMN", selection.duplicates,
              "The later copies: all but the first of the samples that share this column's value")
      .flag("--dry-run", options.dry_run, "Only report")
      .json(json)
      .storage(options.storage)
      .example(
          "mds delete s3://bucket/corpus --index 5,10:20 --revision 12\n"
          "mds delete s3://bucket/corpus --where \"user = 'u17'\"")
      .parse();

  selection.samples = list.read();
  if (selection.samples.has_value() == (selection.where || selection.duplicates)) {
    throw UsageError(
        "say which samples with --index or --index-file, or else with --where or --duplicates");
  }
  if (selection.samples && !selection.revision && selection.tag.empty()) {
    throw UsageError("--revision is required with sample numbers");
  }
  ProgressLine progress;
  options.on_progress = progress.for_samples("Read");
  const RewriteResult result = delete_selected(dataset, selection, options);
  if (json) return print(json_report(result, options.dry_run));
  if (result.deleted != 0) {
    print(cat(options.dry_run ? "Would delete " : "Deleted ", counted(result.deleted, "sample"),
              ".\n"));
  }
  report(result, options.dry_run);
}

}  // namespace mdsio::cli
