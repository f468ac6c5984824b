#include "export/parquet.h"

#include <algorithm>

#include "base/text.h"
#include "export/sample_column.h"
#include "format/convert.h"
#include "format/decode.h"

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

// A value does not fit the type inferred from earlier values.
struct TypeChanged : std::exception {};

// Parquet's readers fail on a list of fixed size that is null, so such arrays become plain lists.
Column exported_column(const SelectedColumn& selected) {
  const auto& [name, encoding] = *selected.column;
  if (!selected.is_nullable || !encoding.shape) return *selected.column;
  return {name, Encoding::parse(cat("ndarray:", name_of(*encoding.dtype)))};
}

class SampleTable {
 public:
  explicit SampleTable(const ExportSource& source) : source_(source) {
    const ShardConfig* checked = nullptr;
    for (const ShardEntry& shard : source.shards()) {
      if (checked == shard.config.get()) continue;
      std::vector<Column> columns;
      for (const SelectedColumn& selected : source_.columns_of(shard)) {
        columns.push_back(exported_column(selected));
      }
      const Schema picked(std::move(columns));
      if (std::exchange(checked, shard.config.get()) == nullptr) schema_ = picked;
      if (picked == schema_) continue;
      throw InvalidArgument(
          cat(source.store().url(shard.file().basename),
              ": a Parquet file has one set of columns, but this shard's differ: ",
              schema_.describe_difference(picked)));
    }
    for (const Column& column : schema_) {
      OutColumn type = arrow_type(column.encoding, source.options().json_as_text);
      type.name = column.name;
      infers_type_ |= type.kind == Kind::kNull;
      record_.children.push_back(std::move(type));
    }
  }

  // Widens the types for the values in `shards`. No sample of the dataset may precede them.
  void infer_types(std::span<const ShardEntry> shards) {
    if (!infers_type_) return;
    DatasetScanner scanner(source_.store(), shards, source_.samples());
    while (const auto group = scanner.next()) {
      for_each_value(*group, [&](std::size_t i, std::optional<Bytes> value) {
        if (value) widen(i, *value);
      });
    }
  }

  // Throws TypeChanged.
  void write_to(const ExportTarget& target, OutputFile& out) {
    DatasetScanner scanner(source_.store(), source_.shards(), source_.samples());
    write(target, out, record_, [&](OutColumn& batch) {
      const auto group = scanner.next();
      if (!group) return false;
      for_each_value(*group, [&](std::size_t i, std::optional<Bytes> value) {
        if (!value) return batch.children[i].add_null();
        if (widen(i, *value)) throw TypeChanged();
        add_value(batch.children[i], schema_[i].encoding, *value);
      });
      batch.length = static_cast<std::int64_t>(group->size());
      source_.report(*group);
      return true;
    });
  }

 private:
  bool widen(std::size_t i, Bytes value) {
    check_encoded(schema_[i].encoding, value);
    return widen_for_value(record_.children[i], schema_[i].encoding, value);
  }

  // Calls `take` with each value in the encoding of `schema_`, or nothing if the shard lacks it.
  template <class Take>
  void for_each_value(const SampleGroup& group, Take take) const {
    const Schema& stored = group.shard->config->schema;
    const auto columns = source_.columns_of(*group.shard);
    std::vector<Bytes> values(stored.size());
    std::string scratch;
    const auto value_of = [&](std::size_t i) -> std::optional<Bytes> {
      const auto at = columns[i].position;
      if (!at) return std::nullopt;
      return convert_value(stored[*at].encoding, schema_[i].encoding, values[*at], scratch);
    };
    source_.for_each(group, [&](Bytes sample) {
      split_sample(stored, sample, values);
      for (std::size_t i = 0; i < columns.size(); ++i) {
        prefix_errors([&] { return "column " + quote(schema_[i].name); },
                      [&] { take(i, value_of(i)); });
      }
    });
  }

  const ExportSource& source_;
  Schema schema_;
  OutColumn record_{.kind = Kind::kStruct};
  bool infers_type_ = false;
};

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
void write_parquet(const ExportSource& source, const ExportTarget& target, OutputFile& out) {
  SampleTable table(source);
  const std::span shards(source.shards());
  const auto first = std::ranges::find_if(shards, &ShardEntry::samples);
  if (first != shards.end()) table.infer_types({first, 1});
  try {
    table.write_to(target, out);
  } catch (const TypeChanged&) {
    table.infer_types(shards);
    table.write_to(target, out);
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
