#include "cli/commands.h"

namespace mdsio::cli {

int run_mds(const std::vector<std::string>& args, const ArrowHooks& arrow) {
  std::optional<std::vector<std::string>> help_args;
  const auto run_help = [&](Command command) {
    std::optional<std::string> name;
    command.option("COMMAND", name, "A command of mds").example("mds help append").parse();
    help_args.emplace(1, "--help");
    if (name) help_args->insert(help_args->begin(), *name);
  };
  const std::vector<Subcommand> subcommands = {
      {"append", "Add the new rows of files to a dataset, or create it",
       std::bind_front(run_append, arrow)},
      {"cat", "Print samples as JSON Lines or a table, and extract their images", run_cat},
      {"info", "Show a dataset's columns, sizes and reclaimable bytes", run_info},
      {"log", "Show a dataset's recent commits, newest first", run_log},
      {"verify", "Check every hash, piece and sample, and name each bad shard", run_verify},
      {"checksum", "Add block checksums to the uncompressed shards that lack them", run_checksum},
      {"gc", "Remove the files that a dataset no longer needs", run_gc},
      {"partition", "Split records into JSON Lines files, to append in parallel",
       std::bind_front(run_partition, arrow)},
      {"reindex", "Build an index from the shards that a crashed writer left", run_reindex},
      {"compact", "Join small shards, or change the codec, hashes or shard size", run_compact},
      {"delete", "Delete samples by number or by their values; later samples move up", run_delete},
      {"tag", "Keep a revision under a name, through every later commit and gc", run_tag},
      {"revert", "Go back to an earlier revision, in a new commit", run_revert},
      {"view", "Store a selection of samples, which training can read by name", run_view},
      {"add-columns", "Add columns from files, without rewriting a shard",
       std::bind_front(run_add_columns, arrow)},
      {"count-tokens", "Store each shard's count of tokens, which packing needs", run_count_tokens},
      {"rejects", "Show the rows that append set aside, or remove them for good", run_rejects},
      {"export", "Write a dataset out as JSON Lines or Parquet",
       std::bind_front(run_export, arrow)},
      {"stats", "Give one row for each shard, column and statistic",
       std::bind_front(run_stats, arrow)},
      {"bench", "Measure how fast a dataset reads from its store, and where the time goes",
       run_bench},
      {"help", "Show the commands, or the options of one", run_help},
  };
  const int status = run_program(
      "mds", "Writes, reads and looks after datasets in the MDS format.", args, [&](Command mds) {
        mds.example("mds append s3://bucket/corpus incoming/\nmds cat s3://bucket/corpus --limit 3")
            .dispatch(subcommands);
      });
  return help_args ? run_mds(*help_args, arrow) : status;
}

}  // namespace mdsio::cli
