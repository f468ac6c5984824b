#include <mdsio/writer.h>

#include "writer/dataset_writer.h"

namespace mdsio {
namespace {

DatasetWriter& get(const std::unique_ptr<WriterHandle>& handle) {
  if (!handle) throw InvalidArgument("the writer was moved from");
  return handle->get();
}

// `columns` with the values that write() would store: see ColumnGrowth::adapt().
std::vector<ColumnValues> adapted(const DatasetWriter& writer,
                                  std::span<const ColumnValues> columns) {
  std::vector<ColumnValues> result(columns.begin(), columns.end());
  for (ColumnValues& values : result) {
    const auto position = writer.schema().find(values.name);
    if (!position) continue;
    values.at = [&writer, position, at = values.at,
                 scratch = std::string()](std::size_t row) mutable {
      return writer.growth().adapt(writer.schema()[*position], at(row), scratch);
    };
  }
  return result;
}

}  // namespace

Writer::Writer(const Location& out, WriterOptions options) {
  AppendTransaction transaction(out, options);
  handle_ = std::make_unique<WriterHandle>(std::move(options), std::move(transaction));
}
Writer::Writer(std::unique_ptr<WriterHandle> handle) : handle_(std::move(handle)) {}
Writer::Writer(Writer&&) noexcept = default;
Writer& Writer::operator=(Writer&&) noexcept = default;
Writer::~Writer() = default;

const Schema& Writer::schema() const { return get(handle_).schema(); }
void Writer::write(std::span<const Field> fields) { get(handle_).write(fields); }
void Writer::write_row(std::span<const Value> values) {
  DatasetWriter& writer = get(handle_);
  writer.evolves() ? writer.write_growing_row(values) : writer.write_row(values);
}
void Writer::write_batch(std::span<const ColumnValues> columns) {
  DatasetWriter& writer = get(handle_);
  writer.evolves() ? writer.write_batch(adapted(writer, columns)) : writer.write_batch(columns);
}
void Writer::write_batch(const ArrowSchema& schema, const ArrowArray& batch) {
  get(handle_).write_batch(schema, batch);
}
void Writer::write_batch(ArrowArrayStream& stream) { get(handle_).write_batch(stream); }
void Writer::count(std::string_view counter, std::uint64_t amount) {
  get(handle_).count(counter, amount);
}
std::uint64_t Writer::samples() const { return get(handle_).samples(); }
std::uint64_t Writer::resume_from() { return get(handle_).resume_from(); }
std::optional<std::string> Writer::cursor() { return get(handle_).cursor(); }
void Writer::commit(const std::optional<std::string>& cursor) { get(handle_).commit(cursor); }
void Writer::finish(const std::optional<std::string>& cursor) { get(handle_).finish(cursor); }
void Writer::abort() {
  if (handle_) handle_->abort();
}

}  // namespace mdsio
