#include "python/src/writer.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/wait.h"
#include "format/layout.h"
#include "python/src/host.h"
#include "python/src/write_batch.h"

namespace mdsio::python {
namespace {

// Makes a Python method that calls `work(writer, arguments...)` under the writer's lock.
template <class... Arguments, class Work>
auto locked(Work work) {
  return [work](PyWriter& self, Arguments... arguments) {
    return self.with_writer(
        [&](DatasetWriter& writer) { return std::invoke(work, writer, arguments...); });
  };
}

}  // namespace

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
  take("piece_size", options.piece_size);
  take("job", options.job);
  take("auto_commit", options.auto_commit);
  take("evolve", options.evolve);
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

bool PyWriter::write(nb::handle sample) {
  return with_writer([&](DatasetWriter& writer) {
    if (growing_rows_) return growing_rows_->write(writer, sample);
    std::span<const Value> row;
    try {
      row = rows_.convert(sample);
    } catch (const InvalidValue& error) {
      writer.rethrow_for_sample(error);
    }
    writer.write_row(row);
    return false;
  });
}

void bind_writer(nb::module_& module) {
  using Cursor = std::optional<std::string>;
  nb::class_<PyWriter>(module, "Writer")
      .def("__init__",
           [](PyWriter* self, nb::handle out, const nb::dict& settings) {
             const std::string location = to_location(out);
             const WriterOptions options = writer_options(settings);
             new (self) PyWriter(without_gil([&] {
               return std::make_shared<WriterHandle>(options, AppendTransaction(location, options));
             }));
           })
      .def("write", &PyWriter::write, nb::arg("sample").none())
      .def("write_columns", locked<const nb::dict&>(write_columns))
      .def("write_arrow", locked<nb::handle, bool>(write_arrow))
      .def("columns", locked([](DatasetWriter& writer) { return writer.schema().to_columns(); }))
      .def("config", locked([](DatasetWriter& writer) { return config_json(writer.config()); }))
      .def("count", locked<const std::string&, std::uint64_t>(&DatasetWriter::count))
      .def("resume_from", locked(&DatasetWriter::resume_from))
      .def("cursor", locked(&DatasetWriter::cursor))
      .def("commit", locked<const Cursor&>(&DatasetWriter::commit), nb::arg("cursor").none())
      .def("finish", locked<const Cursor&>(&DatasetWriter::finish), nb::arg("cursor").none())
      .def("abort", &PyWriter::abort);
}

}  // namespace mdsio::python
