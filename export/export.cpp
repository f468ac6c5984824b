#include <mdsio/export.h>

#include "base/text.h"
#include "export/arrow_scan.h"
#include "export/parquet.h"
#include "format/codec.h"
#include "format/sample_json.h"

namespace mdsio {
namespace {

bool is_parquet(std::string_view name) { return name.ends_with(".parquet"); }

Codec codec_of_json_lines(std::string_view name, const std::optional<std::string>& asked) {
  constexpr std::pair<std::string_view, std::string_view> kEndings[] = {
      {"", ""}, {".gz", "gz:6"}, {".zst", "zstd"}, {".zstd", "zstd"}};
  for (const auto& [ending, codec] : kEndings) {
    if (!name.ends_with(cat(".jsonl", ending)) && !name.ends_with(cat(".ndjson", ending))) continue;
    const Codec implied = Codec::parse(codec);
    const Codec chosen = asked ? Codec::parse(*asked == "none" ? "" : *asked) : implied;
    if (chosen.kind == implied.kind) return chosen;
    throw InvalidArgument(cat(quote(name), ": the name does not go with the codec ", quote(*asked),
                              ". JSON Lines can be .jsonl, .jsonl.gz or .jsonl.zst"));
  }
  throw InvalidArgument(
      cat(quote(name), ": the name must end in .jsonl, .jsonl.gz, .jsonl.zst or .parquet"));
}

// Returns the number of lines. gzip and zstd streams can be concatenated, so each group is
// compressed separately.
std::uint64_t write_json_lines(const RowSource& source, const ExportOptions& options, Codec codec,
                               const ByteSink& sink) {
  const auto scanner = source.scan([&](SampleGroup& group) {
    const Schema& schema = source.schema_of(*group.shard);
    const auto columns = source.columns_of(*group.shard);
    std::string lines;
    lines.reserve((group.data.size() + group.data.size() / 4) * group.selected.size() /
                  group.size());
    source.for_each(group, [&](std::uint64_t /*number*/, Bytes sample) {
      append_sample_json(lines, schema, sample, columns);
    });
    if (codec.kind != Codec::Kind::kNone && !lines.empty()) lines = compress(codec, lines);
    group.data.swap(lines);
  });
  std::uint64_t rows = 0;
  while (const auto group = scanner->next()) {
    if (!group->selected.empty()) sink(group->data);
    rows += group->selected.size();
    if (options.on_progress) options.on_progress(group->first + group->size(), source.samples());
  }
  if (rows == 0) sink(compress(codec, ""));
  return rows;
}

}  // namespace

std::uint64_t export_json_lines(const Location& dataset, const ByteSink& sink,
                                const ExportOptions& options) {
  return write_json_lines(open_source(dataset, options), options, {}, sink);
}

std::uint64_t export_dataset(const Location& dataset, const ExportTarget& target,
                             const ExportOptions& options) {
  OutputFile out(target);
  const RowSource source = open_source(dataset, options);
  std::uint64_t rows = 0;
  if (is_parquet(out.name())) {
    check_parquet(target);
    rows = write_parquet(source, options, target, out);
  } else {
    const Codec codec = codec_of_json_lines(out.name(), target.compression);
    Scratch& file = out.restart();
    rows = write_json_lines(source, options, codec, [&](Bytes bytes) { file.append(bytes); });
  }
  out.publish();
  return rows;
}

void export_arrow(const Location& dataset, ArrowArrayStream& stream, const ExportOptions& options,
                  const std::string& number_column) {
  std::vector sources{open_source(dataset, options)};
  stream = ArrowScan(std::move(sources), options.json_as_text, number_column).stream().release();
}

void export_stats(const Location& dataset, const ExportTarget& target,
                  const StatsOptions& options) {
  OutputFile out(target);
  if (!is_parquet(out.name())) {
    throw InvalidArgument(cat(quote(out.name()), ": the name must end in .parquet"));
  }
  check_parquet(target);
  write_parquet(dataset_stats(dataset, options), target, out);
  out.publish();
}

}  // namespace mdsio
