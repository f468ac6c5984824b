#include <mdsio/count_tokens.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/progress_line.h"
#include "cli/report.h"
#include "maintain/json_report.h"
#include "reader/pack/pack_options.h"

namespace mdsio::cli {

void run_count_tokens(Command command) {
  std::string dataset, dtype, too_long = "refuse";
  std::optional<std::uint64_t> length;
  bool has_separator = false, json = false;
  Pack pack;
  CountOptions options;
  command.dataset(dataset)
      .option("COLUMN", pack.column, "The column of tokens", Need::kRequired)
      .option("--dtype TYPE", dtype, "The type of the tokens in a column of bytes, such as int64")
      .option("--view NAME", options.view, "Count for a stream that reads this view")
      .option("--best-fit", length, "Count for the method best_fit, with rows of this length")
      .flag("--separator", has_separator, "A separator follows each document")
      .choice("--too-long", too_long, {"refuse", "split", "truncate", "drop"},
              "What best_fit does with a document that is longer than a row")
      .flag("--replace", options.replace, "Also count the shards that have been counted")
      .json(json)
      .storage(options.storage)
      .example(
          "mds count-tokens s3://bucket/corpus tokens\n"
          "mds count-tokens s3://bucket/chats tokens --best-fit 4096 --separator --too-long split")
      .parse();

  // The counts for concat hold for any length.
  pack.length = length.value_or(4096);
  if (length) pack.method = Pack::Method::kBestFit;
  if (has_separator) pack.separator = 0;
  if (!dtype.empty()) pack.dtype = parse_token_dtype(dtype);
  pack.too_long = parse_too_long(too_long);
  ProgressLine progress;
  options.on_progress = progress.for_samples("Counted");
  const CountResult result = count_tokens(dataset, pack, options);
  ProgressLine::erase();
  if (json) return print(json_report(result));
  print(cat("Counted ", result.counted, " of ", counted(result.shards, "shard"), ". All hold ",
            counted(result.tokens, "token"), " in ", counted(result.documents, "document"),
            ", which make ", counted(result.rows, "row"), " of ", pack.length, ".\n"));
}

}  // namespace mdsio::cli
