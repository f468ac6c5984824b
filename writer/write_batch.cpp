#include "writer/write_batch.h"

#include <algorithm>

#include "base/text.h"
#include "base/wait.h"
#include "format/encode.h"
#include "writer/arrow/columns.h"
#include "writer/arrow/rows.h"
#include "writer/internals.h"

namespace mdsio {
namespace {

// Rows that were encoded to be checked are kept up to this size; the others are encoded again.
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

// For the fault being handled, when only a part of the input is in the writer.
[[noreturn]] void fail_halfway(Writer& writer, const Error& fault, std::uint64_t written) {
  const std::string message =
      cat(fault.what(), ". The ", written,
          " rows before cannot be taken back, so the writer publishes nothing more");
  const bool refused = dynamic_cast<const InvalidArgument*>(&fault) != nullptr;
  const auto error =
      refused ? std::make_exception_ptr(InvalidArgument(message)) : std::current_exception();
  WriterInternals(writer).fail(error);
  std::rethrow_exception(error);
}

// Runs `work`, and makes its fault stick if it has written any row.
template <class Work>
void whole_or_fail(Writer& writer, Work work) {
  const std::uint64_t before = writer.samples();
  try {
    work();
  } catch (const Error& fault) {
    if (writer.samples() == before) throw;
    fail_halfway(writer, fault, writer.samples() - before);
  } catch (...) {
    if (writer.samples() != before) {
      WriterInternals(writer).fail(std::make_exception_ptr(
          Error("only a part of a batch was written, so the writer publishes nothing more")));
    }
    throw;
  }
}

// 1. Encode every row, which finds any that is refused.
// 2. Hand them to the writer.
template <class RowAt>
void write_rows(Writer& writer, std::size_t count, RowAt row_at) {
  WriterInternals internals(writer);
  const std::uint64_t first = internals.check_may_write();
  SampleEncoder encoder(writer.schema());
  Buffer kept = std::move(internals.batch_memory());
  kept.resize(0);
  std::vector<std::uint32_t> ends;
  bool keeping = is_worth_keeping(writer.schema());
  for (std::size_t i = 0; i < count; ++i) {
    if ((i + 1) % kRowsBetweenPolls == 0) check_interrupt();
    try {
      for (const Bytes part : encoder.encode(row_at(i))) {
        keeping = keeping && kept.size() + part.size() <= kMaxKeptBytes;
        if (keeping) kept.append(part);
      }
    } catch (const InvalidValue& error) {
      throw InvalidValue(cat(internals.store().url(), ": sample ", first + i, ", row ", i,
                             " of its batch: ", error.what()),
                         error.column());
    }
    if (keeping) ends.push_back(kept.size());
  }
  whole_or_fail(writer, [&] {
    std::uint32_t begin = 0;
    for (const std::uint32_t end : ends) {
      internals.write_encoded(kept.view().substr(begin, end - begin));
      begin = end;
    }
    for (std::size_t i = ends.size(); i < count; ++i) writer.write_row(row_at(i));
  });
  internals.batch_memory() = std::move(kept);
}

// Starts the message with the dataset.
template <class Work>
auto in_dataset(Writer& writer, Work work) {
  try {
    return work();
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(cat(WriterInternals(writer).store().url(), ": ", error.what()));
  }
}

ArrowRows open_rows(Writer& writer, const ArrowSchema& schema) {
  ArrowType record = ArrowType::parse(schema);
  match_batch(writer, record);
  return {std::move(record), writer.schema()};
}

void write_record_batch(Writer& writer, ArrowRows& rows, const ArrowArray& batch) {
  write_rows(writer, in_dataset(writer, [&] { return rows.bind(batch); }),
             [&](std::size_t i) { return rows.row(static_cast<std::int64_t>(i)); });
}

std::vector<const ColumnValues*> in_schema_order(const Schema& schema,
                                                 std::span<const ColumnValues> columns) {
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

}  // namespace

std::vector<std::size_t> match_batch(Writer& writer, const ArrowType& record) {
  WriterInternals(writer).check_may_write();
  auto fields = in_dataset(writer, [&] { return match_fields(record, writer.schema()); });
  for (const ArrowType& field : record.children) {
    if (!writer.schema().find(field.name)) WriterInternals(writer).drop_field(field.name);
  }
  return fields;
}

Columns columns_from_arrow(const ArrowSchema& schema) {
  return arrow_columns(parse_record_type(schema));
}

void Writer::write_batch(std::span<const ColumnValues> columns) {
  const auto ordered = in_dataset(*this, [&] { return in_schema_order(schema(), columns); });
  for (const ColumnValues& column : columns) {
    if (!schema().find(column.name)) WriterInternals(*this).drop_field(column.name);
  }
  std::vector<Value> row(ordered.size());
  write_rows(*this, ordered[0]->size, [&](std::size_t i) {
    for (std::size_t column = 0; column < row.size(); ++column)
      row[column] = ordered[column]->at(i);
    return std::span<const Value>(row);
  });
}

void Writer::write_batch(const ArrowSchema& schema, const ArrowArray& batch) {
  ArrowRows rows = open_rows(*this, schema);
  write_record_batch(*this, rows, batch);
}

void Writer::write_batch(ArrowArrayStream& stream) {
  ArrowRows rows = open_rows(*this, *read_schema(stream));
  whole_or_fail(*this, [&] {
    while (const auto batch = read_next(stream)) {
      write_record_batch(*this, rows, **batch);
      check_interrupt();
    }
  });
}

}  // namespace mdsio
