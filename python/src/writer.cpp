#include "python/src/writer.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/wait.h"
#include "python/src/host.h"
#include "python/src/write_batch.h"

namespace mdsio::python {

WriterOptions writer_options(const nb::dict& settings) {
  WriterOptions options;
  const auto take = [&]<class T>(const char* key, T& target) {
    if (settings.contains(key)) target = nb::cast<T>(settings[key]);
  };
  take("columns", options.columns);
  take("compression", options.compression);
  take("hashes", options.hashes);
  take("size_limit", options.size_limit);
  take("max_samples", options.max_samples);
  take("job", options.job);
  take("auto_commit", options.auto_commit);
  take("keep_local", options.keep_local);
  take("retry", options.retry);
  take("max_workers", options.max_workers);
  std::string mode;
  std::string tail;
  take("mode", mode);
  take("tail", tail);
  if (!mode.empty()) {
    options.mode = mode == "create"   ? Mode::kCreate
                   : mode == "append" ? Mode::kAppend
                                      : Mode::kOverwrite;
  }
  if (tail == "new") options.tail = Tail::kNew;
  if (settings.contains("local")) options.local = to_location(settings["local"]);
  if (settings.contains("storage")) options.storage = storage_options(settings["storage"]);
  if (settings.contains("on_progress")) {
    options.on_progress = [callback = share(settings["on_progress"])](const WriterProgress& done) {
      call_python("the progress bar", [&] { (*callback)(done.shards, done.samples, done.bytes); });
    };
  }
  return options;
}

PyWriter::Lock::Lock(PyWriter& writer) : writer_(writer) {
  PyThreadState* const thread = PyThreadState_Get();
  if (writer.owner_ == thread) throw InvalidArgument("the writer was called from within itself");
  while (writer.owner_ != nullptr) {
    writer.handle_->get();  // Throws in the child of a fork, where the owner will never unlock.
    blocking([] { sleep_interruptibly(std::chrono::milliseconds(1)); });
  }
  writer.owner_ = thread;
}

void PyWriter::write(nb::handle sample) {
  with_writer([&](DatasetWriter& writer) {
    std::span<const Value> row;
    try {
      row = rows_.convert(sample);
    } catch (const InvalidValue& error) {
      writer.rethrow_for_sample(error);
    }
    writer.write_row(row);
  });
}

void bind_writer(nb::module_& module) {
  using Cursor = std::optional<std::string>;
  nb::class_<PyWriter>(module, "Writer")
      .def("__init__",
           [](PyWriter* self, nb::handle out, const nb::dict& settings) {
             const std::string location = to_location(out);
             const WriterOptions options = writer_options(settings);
             std::shared_ptr<WriterHandle> handle;
             blocking([&] {
               handle =
                   std::make_shared<WriterHandle>(options, AppendTransaction(location, options));
             });
             new (self) PyWriter(std::move(handle));
           })
      .def("write", &PyWriter::write, nb::arg("sample").none())
      .def("write_columns",
           [](PyWriter& self, const nb::dict& columns) {
             self.with_writer([&](DatasetWriter& writer) { write_columns(writer, columns); });
           })
      .def("write_arrow",
           [](PyWriter& self, nb::handle stream, bool whole) {
             self.with_writer([&](DatasetWriter& writer) { write_arrow(writer, stream, whole); });
           })
      .def("columns",
           [](PyWriter& self) {
             return self.with_writer(
                 [](DatasetWriter& writer) { return writer.schema().to_columns(); });
           })
      .def("count",
           [](PyWriter& self, const std::string& counter, std::uint64_t amount) {
             self.with_writer([&](DatasetWriter& writer) { writer.count(counter, amount); });
           })
      .def(
          "resume_from",
          [](PyWriter& self) { return self.with_writer(std::mem_fn(&DatasetWriter::resume_from)); })
      .def("cursor",
           [](PyWriter& self) { return self.with_writer(std::mem_fn(&DatasetWriter::cursor)); })
      .def(
          "commit",
          [](PyWriter& self, const Cursor& cursor) {
            self.with_writer([&](DatasetWriter& writer) { writer.commit(cursor); });
          },
          nb::arg("cursor").none())
      .def(
          "finish",
          [](PyWriter& self, const Cursor& cursor) {
            self.with_writer([&](DatasetWriter& writer) { writer.finish(cursor); });
          },
          nb::arg("cursor").none())
      .def("abort", &PyWriter::abort);
}

}  // namespace mdsio::python
