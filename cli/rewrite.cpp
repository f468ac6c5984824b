// `mds compact` and `mds delete`.
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include <mdsio/rewrite.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/progress_line.h"
#include "cli/report.h"
#include "maintain/json_report.h"
#include "store/http/url.h"

namespace mdsio::cli {
namespace {

// Calls `take` for each item of a list separated by commas or white space.
void for_each_item(std::string_view text, const std::function<void(std::string_view)>& take) {
  constexpr std::string_view kSeparators = ", \t\r\n";
  for (std::size_t at = 0; (at = text.find_first_not_of(kSeparators, at)) != Bytes::npos;) {
    const std::size_t end = text.find_first_of(kSeparators, at);
    take(text.substr(at, end - at));
    at = end;
  }
}

// Stricter than `mds cat`: negative numbers and open ranges are errors, and nothing is clamped.
SampleRange parse_range(std::string_view item, std::string_view source) {
  const auto number = [&](std::string_view digits) {
    const auto value = net::parse_unsigned(digits);
    if (!value || *value > INT64_MAX) {
      throw UsageError(cat(source, ": ", quote(item), " is not a number or a range like 10:20"));
    }
    return *value;
  };
  const std::size_t colon = item.find(':');
  const std::uint64_t begin = number(item.substr(0, colon));
  return {begin, colon == Bytes::npos ? begin + 1 : number(item.substr(colon + 1))};
}

std::string read_text(const std::string& path) {
  const File file =
      path == "-" ? File(::dup(STDIN_FILENO), "standard input") : File(path, O_RDONLY);
  std::string text;
  char chunk[1 << 16];
  while (const ssize_t count = TEMP_FAILURE_RETRY(::read(file.fd(), chunk, sizeof chunk))) {
    if (count < 0) throw_system_error(errno, file.path(), "read");
    text.append(chunk, count);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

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
  std::optional<std::string> size_limit;
  bool json = false;
  CompactOptions options;
  command.dataset(dataset)
      .option("--compression", options.compression,
              "Give every shard this codec: zstd, zstd:7, lz4, gz, bz2, br, snappy or none")
      .option("--hashes", hashes, "Give every shard these hashes: xxh3_64,sha256 or none")
      .option("--size-limit", size_limit,
              "Join shards up to this size and split larger ones, such as 64mb")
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
  try {
    if (size_limit) options.size_limit = parse_size(*size_limit);
  } catch (const InvalidArgument& error) {
    throw UsageError(cat("--size-limit: ", error.what()));
  }
  ProgressLine progress;
  options.on_progress = progress.for_samples("Rewrote");
  const RewriteResult result = compact(dataset, options);
  if (json) return print(json_report(result, options.dry_run));
  report(result, options.dry_run);
}

void run_delete(Command command) {
  std::string dataset;
  std::vector<std::string> index;
  std::optional<std::string> index_file;
  std::uint64_t revision = 0;
  bool json = false;
  DeleteOptions options;
  command.dataset(dataset)
      .option("--index", index, "Numbers and ranges, such as 5,10:20 (which leaves 20)")
      .option("--index-file", index_file, "A file of such numbers; - for standard input")
      .option("--revision", revision,
              "The revision in which the numbers were chosen; `mds info` shows it", Need::kRequired)
      .flag("--dry-run", options.dry_run, "Only report")
      .json(json)
      .storage(options.storage)
      .example("mds delete s3://bucket/corpus --index 5,10:20 --revision 12")
      .parse();

  if (index.empty() && !index_file) {
    throw UsageError("say which samples with --index or --index-file");
  }
  std::vector<SampleRange> ranges;
  const auto add = [&](std::string_view text, std::string_view source) {
    for_each_item(text,
                  [&](std::string_view item) { ranges.push_back(parse_range(item, source)); });
  };
  for (const std::string& list : index) add(list, "--index");
  if (index_file) add(read_text(*index_file), *index_file);
  ProgressLine progress;
  options.on_progress = progress.for_samples("Rewrote");
  const RewriteResult result = delete_samples(dataset, std::move(ranges), revision, options);
  if (json) return print(json_report(result, options.dry_run));
  if (result.deleted != 0) {
    print(cat(options.dry_run ? "Would delete " : "Deleted ", counted(result.deleted, "sample"),
              ".\n"));
  }
  report(result, options.dry_run);
}

}  // namespace mdsio::cli
