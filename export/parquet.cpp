#include "export/parquet.h"

#include <algorithm>

#include "base/text.h"
#include "export/arrow_table.h"

namespace mdsio {
namespace {

using Kind = OutColumn::Kind;

constexpr std::size_t kStatsShardsInBatch = 256;

std::string codec_of(const ExportTarget& target) { return target.compression.value_or("zstd"); }

void write(const ExportTarget& target, OutputFile& out, const OutColumn& record,
           const FillBatch& fill) {
  const int fd = out.restart().file().fd();
  stream_batches(record, fill,
                 [&](ArrowArrayStream& stream) { target.parquet(stream, fd, codec_of(target)); });
}

// Returns the number of rows. Throws TypeChanged.
std::uint64_t write_rows(const RowSource& source, ArrowTable& table, const ExportOptions& options,
                         const ExportTarget& target, OutputFile& out) {
  const auto scanner = source.scan();
  std::uint64_t rows = 0;
  const OutColumn record = table.record();
  write(target, out, record, [&](OutColumn& batch) {
    while (const auto group = scanner->next()) {
      table.fill(*group, batch);
      if (options.on_progress) options.on_progress(group->first + group->size(), source.samples());
      if (batch.length != 0) break;
    }
    rows += batch.length;
    return batch.length != 0;
  });
  return rows;
}

void add_stats(OutColumn& batch, std::int64_t shard, const ShardStats& stats) {
  auto& columns = batch.children;
  for (const Statistic& statistic : stats.statistics) {
    columns[0].add_number(shard);
    columns[1].add(stats.file);
    statistic.column ? columns[2].add(*statistic.column) : columns[2].add_null();
    columns[3].add(statistic.name);
    columns[4].add_number(
        std::visit([](auto value) { return static_cast<double>(value); }, statistic.value));
    batch.end_row();
  }
}

}  // namespace

void check_parquet(const ExportTarget& target) {
  constexpr std::string_view kCodecs[] = {"zstd", "snappy", "gzip", "brotli", "lz4", "none"};
  const std::string codec = codec_of(target);
  if (std::ranges::count(kCodecs, codec.substr(0, codec.find(':'))) == 0) {
    throw InvalidArgument(cat("Parquet has no codec ", quote(codec),
                              "; it has zstd, snappy, gzip, brotli, lz4 and none"));
  }
  if (!target.parquet) {
    throw InvalidArgument(
        "Parquet is written through pyarrow.\nUse the `mds` of the Python package "
        "(python -m mdsio), with pyarrow installed.");
  }
}

// The first shard nearly always gives the right types. Only if a later value does not fit are the
// types inferred from the whole dataset and the file written again.
std::uint64_t write_parquet(const RowSource& source, const ExportOptions& options,
                            const ExportTarget& target, OutputFile& out) {
  ArrowTable table(source, options.json_as_text);
  const std::vector<ShardEntry>& shards = source.shards();
  const std::size_t first = std::ranges::find_if(shards, &ShardEntry::samples) - shards.begin();
  std::vector<bool> later(shards.size(), true);
  if (first < shards.size()) later[first] = false;
  table.infer_types(std::move(later), /*filters=*/true);
  try {
    return write_rows(source, table, options, target, out);
  } catch (const TypeChanged&) {
    table.infer_types({}, /*filters=*/true);
    return write_rows(source, table, options, target, out);
  }
}

void write_parquet(std::span<const ShardStats> stats, const ExportTarget& target, OutputFile& out) {
  const OutColumn record{.kind = Kind::kStruct,
                         .children = {{"shard", Kind::kNumber, DType::kInt64},
                                      {"file", Kind::kText},
                                      {"column", Kind::kText},
                                      {"statistic", Kind::kText},
                                      {"value", Kind::kNumber, DType::kFloat64}}};
  std::size_t next = 0;
  write(target, out, record, [&](OutColumn& batch) {
    for (const auto end = std::min(next + kStatsShardsInBatch, stats.size()); next < end; ++next) {
      add_stats(batch, static_cast<std::int64_t>(next), stats[next]);
    }
    return batch.length != 0;
  });
}

}  // namespace mdsio
