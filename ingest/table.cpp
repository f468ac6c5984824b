#include "ingest/table.h"

#include <algorithm>

#include "base/text.h"
#include "base/wait.h"
#include "format/encode.h"
#include "ingest/row_encoder.h"
#include "writer/arrow/columns.h"
#include "writer/arrow/rows.h"

namespace mdsio::records {
namespace {

// The column that pandas adds for an unnamed index.
bool is_pandas_index(const ArrowType& field) { return field.name.starts_with("__index_level_"); }

class RowGroupBuilder {
 public:
  explicit RowGroupBuilder(const RowGroupSink& sink) : sink_(sink) {}

  void add(std::span<const Bytes> parts) {
    const std::size_t offset = group_.text.size();
    for (const Bytes part : parts) group_.text.append(part);
    group_.rows.push_back({offset, group_.text.size() - offset, ++rows_});
    if (group_.text.size() >= kRowGroupBytes) flush();
  }

  void add_unfit(const InvalidValue& error) {
    flush();
    group_.text.append(error.what());
    group_.rows.push_back({.size = group_.text.size(), .line = ++rows_});
    group_.unfit_column = error.column();
    flush(Syntax::kUnfit);
  }

  void flush(Syntax syntax = Syntax::kSamples) {
    group_.syntax = syntax;
    group_.ends_open = false;
    if (!group_.rows.empty()) sink_(group_);
    group_.rows.clear();
    group_.text.resize(0);
  }

 private:
  const RowGroupSink& sink_;
  RowGroup group_;
  std::uint64_t rows_ = 0;
};

}  // namespace

template <class Work>
auto Table::with_input_name(Work work) const {
  try {
    return work();
  } catch (const Interrupted&) {
    throw;
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(cat(name_, ": ", error.what()));
  } catch (const Error& error) {
    throw CorruptData(cat(name_, ": ", error.what()));
  }
}

Table::Table(Input& input, const InputOptions& options) : name_(input.name()) {
  if (!options.read_table) {
    throw InvalidArgument(cat(name_,
                              ": Parquet and Arrow files are read through pyarrow.\nUse the `mds` "
                              "of the Python package (python -m mdsio), with pyarrow installed."));
  }
  file_ = input.local_file();
  with_input_name([&] {
    options.read_table(file_.path, *stream_.get());
    record_ = parse_record_type(*read_schema(*stream_.get()));
  });
}

Columns Table::infer(const Columns& wanted) {
  return with_input_name([&] {
    std::set<std::string> with_nulls;
    std::uint64_t rows = 0;
    while (const auto batch = read_next(*stream_.get())) {
      check_interrupt();
      find_nulls(record_, **batch, with_nulls);
      rows += (*batch)->length;
    }
    Columns columns;
    for (const ArrowType& field : record_.children) {
      const auto declared = wanted.find(field.name);
      if (rows == 0 || (wanted.empty() ? is_pandas_index(field) : declared == wanted.end()))
        continue;
      columns[field.name] = wanted.empty() || declared->second.empty()
                                ? arrow_encoding(field, with_nulls.contains(field.name))
                                : declared->second;
    }
    return columns;
  });
}

void Table::read(const Schema& schema, bool drop_unknown, const RowGroupSink& sink) {
  SampleEncoder encoder(schema);
  RowGroupBuilder builder(sink);
  // Made at the first row, so that an empty file may have any fields.
  std::optional<ArrowRows> rows;
  const auto bind = [&](const ArrowArray& batch) {
    if (rows) return rows->bind(batch);
    for (const ArrowType& field : record_.children) {
      if (drop_unknown || schema.find(field.name) || is_pandas_index(field)) continue;
      refuse_key(field.name, schema);
    }
    return rows.emplace(record_, schema).bind(batch);
  };
  while (const auto batch = with_input_name([&] { return read_next(*stream_.get()); })) {
    check_interrupt();
    const std::int64_t count =
        (*batch)->length == 0 ? 0 : with_input_name([&] { return bind(**batch); });
    for (std::int64_t i = 0; i < count; ++i) {
      std::span<const Bytes> parts;
      try {
        parts = encoder.encode(rows->row(i));
      } catch (const InvalidValue& error) {
        builder.add_unfit(error);
        continue;
      }
      builder.add(parts);
    }
  }
  builder.flush();
}

}  // namespace mdsio::records
