#include <mdsio/export.h>

#include "base/text.h"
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

// gzip and zstd streams can be concatenated, so each group is compressed separately.
std::string compress(Codec codec, std::string text) {
  if (codec.kind == Codec::Kind::kNone) return text;
  std::string packed;
  const auto compressor =
      make_compressor(codec, text.size(), [&](Bytes bytes) { packed += bytes; });
  compressor->write(text);
  compressor->finish();
  return packed;
}

void write_json_lines(const ExportSource& source, Codec codec, const ByteSink& sink) {
  DatasetScanner scanner(
      source.store(), source.shards(), source.samples(), [&](SampleGroup& group) {
        const auto columns = source.columns_of(*group.shard);
        std::string lines;
        lines.reserve(group.data.size() + group.data.size() / 4);
        source.for_each(group, [&](Bytes sample) {
          append_sample_json(lines, group.shard->config->schema, sample, columns);
        });
        group.data = compress(codec, std::move(lines));
      });
  while (const auto group = scanner.next()) {
    sink(group->data);
    source.report(*group);
  }
  if (source.samples() == 0) sink(compress(codec, ""));
}

}  // namespace

std::uint64_t export_json_lines(const Location& dataset, const ByteSink& sink,
                                const ExportOptions& options) {
  const ExportSource source(dataset, options);
  write_json_lines(source, {}, sink);
  return source.samples();
}

std::uint64_t export_dataset(const Location& dataset, const ExportTarget& target,
                             const ExportOptions& options) {
  OutputFile out(target);
  const ExportSource source(dataset, options);
  if (is_parquet(out.name())) {
    check_parquet(target);
    write_parquet(source, target, out);
  } else {
    const Codec codec = codec_of_json_lines(out.name(), target.compression);
    Scratch& file = out.restart();
    write_json_lines(source, codec, [&](Bytes bytes) { file.append(bytes); });
  }
  out.publish();
  return source.samples();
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
