#include "export/arrow_table.h"

#include "base/text.h"
#include "export/sample_column.h"
#include "format/convert.h"
#include "format/decode.h"

namespace mdsio {
namespace {

using Kind = OutColumn::Kind;

// Parquet's readers fail on a list of fixed size that is null, so such arrays become plain lists.
Column exported_column(const SelectedColumn& selected) {
  const auto& [name, encoding] = *selected.column;
  if (!selected.is_nullable || !encoding.shape) return *selected.column;
  return {name, Encoding::parse(cat("ndarray:", name_of(*encoding.dtype)))};
}

}  // namespace

ArrowTable::ArrowTable(const RowSource& source, bool json_as_text) : source_(source) {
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
    throw InvalidArgument(cat(source.store().url(shard.file().basename),
                              ": a table has one set of columns, but this shard's differ: ",
                              schema_.describe_difference(picked)));
  }
  for (const Column& column : schema_) {
    OutColumn type = arrow_type(column.encoding, json_as_text);
    type.name = column.name;
    infers_type_ |= type.kind == Kind::kNull;
    record_.children.push_back(std::move(type));
  }
}

// Calls `take` with each value in the encoding of `schema_`, or nothing if the shard lacks it.
template <class Take>
void ArrowTable::for_each_value(const SampleGroup& group, Take take) const {
  const Schema& stored = source_.schema_of(*group.shard);
  const auto columns = source_.columns_of(*group.shard);
  std::vector<Bytes> values(stored.size());
  std::string scratch;
  const auto value_of = [&](std::size_t i) -> std::optional<Bytes> {
    const auto at = columns[i].position;
    if (!at) return std::nullopt;
    return convert_value(stored[*at].encoding, schema_[i].encoding, values[*at], scratch);
  };
  source_.for_each(group, [&](std::uint64_t /*number*/, Bytes sample) {
    split_sample(stored, sample, values);
    for (std::size_t i = 0; i < columns.size(); ++i) {
      prefix_errors([&] { return "column " + quote(schema_[i].name); },
                    [&] { take(i, value_of(i)); });
    }
  });
}

void ArrowTable::infer_types(std::vector<bool> skipped, bool filters) {
  if (!infers_type_) return;
  const auto scanner = source_.scan(nullptr, std::move(skipped), filters);
  while (const auto group = scanner->next()) {
    for_each_value(*group, [&](std::size_t i, std::optional<Bytes> value) {
      if (value) widen(i, *value);
    });
  }
}

void ArrowTable::keep_containers_as_text() {
  for (std::size_t i = 0; i < schema_.size(); ++i) {
    OutColumn& type = record_.children[i];
    if (schema_[i].encoding.kind != Encoding::Kind::kJson) continue;
    if (type.kind == Kind::kNull || !type.children.empty()) type = {type.name, Kind::kJsonText};
  }
}

void ArrowTable::fill(const SampleGroup& group, OutColumn& batch) {
  for_each_value(group, [&](std::size_t i, std::optional<Bytes> value) {
    if (!value) return batch.children[i].add_null();
    if (widen(i, *value)) throw TypeChanged(schema_[i].name);
    add_value(batch.children[i], schema_[i].encoding, *value);
  });
  batch.length += std::ssize(group.selected);
}

bool ArrowTable::widen(std::size_t i, Bytes value) {
  check_encoded(schema_[i].encoding, value);
  return widen_for_value(record_.children[i], schema_[i].encoding, value);
}

}  // namespace mdsio
