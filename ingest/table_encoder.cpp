#include "ingest/table_encoder.h"

#include <algorithm>
#include <utility>

#include <mdsio/warning.h>

#include "base/text.h"
#include "format/hash.h"
#include "writer/arrow/columns.h"
#include "writer/arrow/to_text.h"

namespace mdsio::records {
namespace {

using ArrowKind = ArrowType::Kind;

constexpr std::string_view kEvolve = "\nUse --evolve to let the columns grow.";

// Whether a value of `type` is something else once it is a number.
bool changes_as_number(const ArrowType& type) {
  return type.is_time() || type.kind == ArrowKind::kBool || type.kind == ArrowKind::kDecimal;
}

}  // namespace

TableEncoder::TableEncoder(const std::string& name, const ArrowType& record,
                           const std::vector<TableField>& fields, const ColumnRules& rules,
                           Bytes partition, RowGroupSink sink)
    : record_(record),
      rules_(rules),
      values_(rules.schema.size()),
      encoder_(rules.schema),
      sink_(std::move(sink)),
      samples_(Syntax::kSamples, sink_) {
  for (const Column& column : rules.schema)
    sources_.push_back({.converter = CellConverter(column)});
  for (const TableField& field : fields) {
    by_name_.push_back(&field);
    const auto column = rules.schema.find(field.name);
    if (column && std::exchange(sources_[*column].field, &field) != nullptr) {
      throw InvalidArgument(cat("column ", quote(field.name), " is given twice"));
    }
    if (column) bind(name, rules.schema[*column], sources_[*column]);
    if (column || !rules.named.empty() || field.is_pandas_index()) continue;
    if (field.is_range_index) {
      warn(cat(name, ": its index ", quote(field.name),
               " is not a column of the dataset, so it is left out. Use --evolve to add it"));
      continue;
    }
    try {
      rules.refuse_key(field.name);
    } catch (const BadRow& error) {
      throw InvalidArgument(cat(error.what(), kEvolve));
    }
  }
  std::ranges::stable_sort(by_name_, {}, [](const TableField* field) { return field->name; });
  bind_partition(partition);
}

void TableEncoder::bind(const std::string& name, const Column& column, Source& source) {
  const ArrowType& type = source.field->type->values();
  const bool is_inferred = rules_.inferred.contains(column.name);
  // In a json column that the user has chosen, plain binary is JSON text.
  source.is_base64 = column.encoding.kind == Encoding::Kind::kJson && holds_binary(type) &&
                     (is_inferred || type.kind != ArrowKind::kBinary);
  if (source.is_base64) {
    arrow_encoding(*source.field->type, /*allows_base64=*/true);
    return;
  }
  check_storable(*source.field->type, column);
  if (!column.encoding.dtype) return;
  const ArrowType& item = type.innermost();
  source.must_be_exact =
      is_inferred && item.kind == ArrowKind::kNumber && item.dtype != column.encoding.dtype;
  if (!changes_as_number(item) ||
      (!is_inferred && (!item.is_time() || rules_.named.contains(column.name))))
    return;
  const std::string problem =
      cat("column ", quote(column.name), " is ", column.encoding.to_string(),
          ", but each of its values is ", type.what);
  if (!is_inferred)
    return warn(cat(name, ": ", problem, ". It is stored as a count of the file's own unit"));
  throw InvalidArgument(cat(
      problem, ". Convert the file, or declare the encoding in --columns to store it as a number"));
}

// Columns that no field fills come from the partition, or are null.
void TableEncoder::bind_partition(Bytes partition) {
  std::vector<Column> rest;
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    if (sources_[i].field == nullptr) rest.push_back(rules_.schema[i]);
  }
  if (rest.empty()) return;
  const ColumnRules rules{Schema(std::move(rest)), {}, rules_.inferred, rules_.nullable_text};
  partition_ = rules.known_fields(partition);
  try {
    const auto values = partition_encoder_.emplace(rules).convert_row(partition_, Syntax::kFields);
    for (std::size_t i = 0; i < values.size(); ++i) {
      sources_[rules_.schema.find(rules.schema[i].name).value()].constant = values[i];
    }
  } catch (const BadRow& error) {
    throw InvalidArgument(cat(error.what(), error.reason().starts_with("missing") ? kEvolve : ""));
  }
}

void TableEncoder::append_hash(Buffer& out, const ArrowArray& batch, std::int64_t row) {
  identity_.clear();
  for (const TableField* field : by_name_) {
    (identity_ += field->name) += '\0';
    try {
      if (const auto cell = field->cell(record_, batch, row)) append_identity(identity_, *cell);
    } catch (const UnfitValue&) {  // Ignored: the row is refused if the field is a column.
    }
    identity_ += '\0';
  }
  out.append({wide_digest(identity_).data(), kRowHashBytes});
}

Value TableEncoder::convert(const Column& column, Source& source, const ArrowArray& batch,
                            std::int64_t row) {
  const TableField* field = source.field;
  if (field == nullptr) return source.constant;
  if (!field->inner_place && !source.is_base64 && !source.must_be_exact) {
    return source.converter.convert_field(record_, batch, field->place, row);
  }
  try {
    const auto cell = field->cell(record_, batch, row);
    if (!cell) return {};
    if (source.is_base64) {
      source.text.clear();
      append_json(source.text, *cell);
      return source.text;
    }
    if (source.must_be_exact && !holds_numbers(*column.encoding.dtype, *cell, true)) {
      throw UnfitValue(cell->type().kind == ArrowKind::kNumber
                           ? describe_value(cell->number())
                           : "a list with a number that it does not hold exactly");
    }
  } catch (const UnfitValue& error) {
    refuse_value(column, error.what());
  }
  if (!field->inner_place) return source.converter.convert_field(record_, batch, field->place, row);
  return source.converter.convert_field(record_.children[field->place],
                                        *batch.children[field->place], *field->inner_place,
                                        batch.offset + row);
}

void TableEncoder::add(const ArrowArray& batch) {
  for (std::int64_t row = 0; row < batch.length; ++row) {
    std::span<const Bytes> parts;
    try {
      for (std::size_t i = 0; i < sources_.size(); ++i)
        values_[i] = convert(rules_.schema[i], sources_[i], batch, row);
      parts = encoder_.encode(values_);
    } catch (const InvalidValue& error) {
      add_unfit(error, batch, row);
      continue;
    }
    append_hash(samples_.text(), batch, row);
    samples_.begin_row();
    for (const Bytes part : parts) samples_.text().append(part);
    samples_.end_row(++rows_);
  }
}

void TableEncoder::add_unfit(const InvalidValue& error, const ArrowArray& batch, std::int64_t row) {
  samples_.flush();
  const Bytes message = error.what();
  RowGroup group{.syntax = Syntax::kUnfit,
                 .rows = {{kRowHashBytes, message.size(), ++rows_}},
                 .unfit_column = error.column()};
  const auto column = rules_.schema.find(error.column());
  group.unfit_can_evolve =
      message.ends_with("null") || (column && rules_.schema[*column].encoding.dtype);
  append_hash(group.text, batch, row);
  group.text.append(message);
  sink_(group);
}

}  // namespace mdsio::records
