// DatasetWriter's methods for batches, which write all rows or none.

#include <algorithm>

#include "base/text.h"
#include "base/wait.h"
#include "writer/arrow/columns.h"
#include "writer/arrow/rows.h"
#include "writer/dataset_writer.h"

namespace mdsio {
namespace {

// Rows are encoded once to check them. Up to this many bytes are kept; the rest are encoded again.
constexpr std::size_t kMaxKeptBytes = 32 << 20;
constexpr std::size_t kRowsBetweenPolls = 4096;

// Numbers, arrays and bytes are quicker to encode twice than to copy.
bool is_worth_keeping(const Schema& schema) {
  using Kind = Encoding::Kind;
  return std::ranges::any_of(schema, [](const Column& column) {
    const Kind kind = column.encoding.kind;
    return !column.encoding.size && kind != Kind::kArray && kind != Kind::kBytes;
  });
}

// Runs `work`, and adds the dataset's URL to the message of an InvalidArgument.
template <class Work>
auto in_dataset(const Store& store, Work work) {
  try {
    return work();
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(cat(store.url(), ": ", error.what()));
  }
}

std::vector<const ColumnValues*> in_schema_order(const Schema& schema,
                                                 std::span<const ColumnValues> columns) {
  if (schema.size() == 0) throw InvalidArgument("write_batch() needs the columns to be given");
  std::vector<const ColumnValues*> ordered;
  for (const Column& column : schema) {
    const auto count = std::ranges::count(columns, column.name, &ColumnValues::name);
    if (count != 1) {
      throw InvalidArgument(
          cat("column ", quote(column.name), count == 0 ? " is missing" : " is given twice"));
    }
    const ColumnValues* values = &*std::ranges::find(columns, column.name, &ColumnValues::name);
    if (!ordered.empty() && values->size != ordered[0]->size) {
      throw InvalidArgument(cat("column ", quote(column.name), " has ", values->size,
                                " values, but ", quote(ordered[0]->name), " has ",
                                ordered[0]->size));
    }
    ordered.push_back(values);
  }
  return ordered;
}

// A writer that evolves rounds nothing, and a batch cannot widen its columns.
void check_wide_enough(const Schema& schema, std::span<const Value> row) {
  for (std::size_t i = 0; i < row.size(); ++i) {
    if (is_wide_enough(schema[i].encoding, row[i])) continue;
    refuse_value(schema[i], describe_value(row[i]));
  }
}

}  // namespace

Columns columns_from_arrow(const ArrowSchema& schema) {
  return arrow_columns(parse_record_type(schema));
}

// Runs `work`. If it throws after it has written a row, the writer fails for good.
template <class Work>
void DatasetWriter::fail_if_partial(Work work) {
  const std::uint64_t before = samples_;
  try {
    work();
  } catch (const InvalidArgument& refusal) {
    if (samples_ == before) throw;
    const auto error = std::make_exception_ptr(InvalidArgument(
        cat(refusal.what(), ". The ", samples_ - before,
            " rows before cannot be taken back, so the writer publishes nothing more")));
    fail(error);
    std::rethrow_exception(error);
  } catch (const Error&) {
    if (samples_ != before) fail(std::current_exception());
    throw;
  } catch (...) {
    if (samples_ != before) {
      fail(std::make_exception_ptr(
          Error("only a part of a batch was written, so the writer publishes nothing more")));
    }
    throw;
  }
}

// Encodes every row first, so that a refused value is found before any row is written.
template <class RowAt>
void DatasetWriter::write_rows(std::size_t count, RowAt row_at) {
  check_may_write();
  Buffer kept = std::move(batch_buffer_);
  kept.resize(0);
  std::vector<std::uint32_t> ends;
  bool keeping = is_worth_keeping(schema_);
  for (std::size_t i = 0; i < count; ++i) {
    if ((i + 1) % kRowsBetweenPolls == 0) check_interrupt();
    try {
      const std::span<const Value> row = row_at(i);
      if (evolves()) check_wide_enough(schema_, row);
      for (const Bytes part : encoder_.encode(row)) {
        keeping = keeping && kept.size() + part.size() <= kMaxKeptBytes;
        if (keeping) kept.append(part);
      }
    } catch (const InvalidValue& error) {
      throw InvalidValue(
          cat(store().url(), ": sample ", opened_job_.samples + samples_ + i, ", row ", i,
              " of its batch: ", error.what(),
              evolves() ? ". Columns grow in write(), but not in write_batch()" : ""),
          error.column());
    }
    if (keeping) ends.push_back(kept.size());
  }
  fail_if_partial([&] {
    std::uint32_t from = 0;
    for (const std::uint32_t end : ends) {
      write_encoded(kept.view().substr(from, end - from));
      from = end;
    }
    for (std::size_t i = ends.size(); i < count; ++i) write_row(row_at(i));
  });
  batch_buffer_ = std::move(kept);
}

std::vector<std::size_t> DatasetWriter::match_record(const ArrowType& record) {
  check_may_write();
  auto fields = in_dataset(store(), [&] { return match_fields(record, schema_); });
  for (const ArrowType& field : record.children) {
    if (!schema_.find(field.name)) drop_field(field.name);
  }
  return fields;
}

ArrowRows DatasetWriter::open_rows(const ArrowSchema& schema) {
  ArrowType record = ArrowType::parse(schema);
  match_record(record);
  return {std::move(record), schema_};
}

void DatasetWriter::write_record_batch(ArrowRows& rows, const ArrowArray& batch) {
  write_rows(in_dataset(store(), [&] { return rows.bind(batch); }),
             [&](std::size_t i) { return rows.row(static_cast<std::int64_t>(i)); });
}

void DatasetWriter::write_batch(std::span<const ColumnValues> columns) {
  const auto ordered = in_dataset(store(), [&] { return in_schema_order(schema_, columns); });
  for (const ColumnValues& column : columns) {
    if (!schema_.find(column.name)) drop_field(column.name);
  }
  std::vector<Value> values(ordered.size());
  write_rows(ordered[0]->size, [&](std::size_t row) {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = ordered[i]->at(row);
    return std::span<const Value>(values);
  });
}

void DatasetWriter::write_batch(const ArrowSchema& schema, const ArrowArray& batch) {
  ArrowRows rows = open_rows(schema);
  write_record_batch(rows, batch);
}

void DatasetWriter::write_batch(ArrowArrayStream& stream) {
  ArrowRows rows = open_rows(*read_schema(stream));
  fail_if_partial([&] {
    while (const auto batch = read_next(stream)) {
      write_record_batch(rows, **batch);
      check_interrupt();
    }
  });
}

}  // namespace mdsio
