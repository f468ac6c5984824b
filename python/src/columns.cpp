// Added columns for Python.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "maintain/columns/column_work.h"
#include "maintain/json_report.h"
#include "python/src/decode.h"
#include "python/src/host.h"
#include "python/src/ingest.h"
#include "python/src/writer.h"

namespace mdsio::python {
namespace {

using Names = std::vector<std::string>;
using Pair = std::pair<std::uint64_t, std::uint64_t>;

class PyColumnPart : public PyWriter {
 public:
  explicit PyColumnPart(std::unique_ptr<ColumnPart> part)
      : PyWriter(part->open_writer()), part_(std::move(part)) {}

  std::optional<Batch> next() {
    return with_writer([&](DatasetWriter& writer) { return part_->next(writer); });
  }

 private:
  std::unique_ptr<ColumnPart> part_;
};

class PyColumnJob {
 public:
  // A Batch unpickles without asking.
  PyColumnJob(std::shared_ptr<const ColumnWork> work, bool allow_unsafe_types)
      : work_(std::move(work)) {
    for (const Schema* schema : work_->inputs().schemas()) {
      for (const Column& column : *schema) {
        const bool is_read = std::ranges::count(work_->input_names(), column.name) != 0;
        if (is_read && !allow_unsafe_types) refuse_unsafe(column);
      }
    }
  }

  static PyColumnJob start(nb::handle dataset, const nb::dict& settings, const Names& inputs,
                           const std::string& name, std::uint64_t batch_size, bool is_unsafe) {
    const WriterOptions writer = writer_options(settings);
    const ColumnJobOptions options{writer.columns, inputs,        name, writer.compression.value(),
                                   batch_size,     writer.storage};
    const std::string url = to_location(dataset);
    return {without_gil([&] { return std::make_shared<const ColumnWork>(url, options); }),
            is_unsafe};
  }

  static PyColumnJob from_plan(nb::handle dataset, const std::string& plan, nb::handle settings,
                               bool is_unsafe) {
    const std::string url = to_location(dataset);
    const StorageOptions storage = storage_options(settings);
    return {without_gil([&] { return std::make_shared<const ColumnWork>(url, plan, storage); }),
            is_unsafe};
  }

  std::string plan() const { return work_->plan(); }
  Pair samples() const { return {work_->samples().begin, work_->samples().end}; }
  std::vector<Pair> parts() const {
    std::vector<Pair> pairs;
    for (const auto& [begin, end] : work_->parts()) pairs.emplace_back(begin, end);
    return pairs;
  }
  std::string commit() const { return json_report(work_->commit()); }
  const std::shared_ptr<const ColumnWork>& work() const { return work_; }

 private:
  std::shared_ptr<const ColumnWork> work_;
};

std::string from_files(nb::handle dataset, const nb::list& inputs, const nb::dict& settings,
                       const nb::dict& reading, std::optional<std::string> on,
                       const nb::dict& revision) {
  const WriterOptions writer = writer_options(settings);
  const ColumnFilesOptions options{std::move(on),
                                   writer.columns,
                                   writer.compression.value(),
                                   input_options(reading),
                                   writer.storage,
                                   nb::cast<std::optional<std::uint64_t>>(revision["revision"]),
                                   nb::cast<std::string>(revision["tag"])};
  const std::string url = to_location(dataset);
  const Names files = to_locations(inputs);
  return without_gil([&] { return json_report(add_columns_from_files(url, files, options)); });
}

void remove(nb::handle dataset, const Names& columns, nb::handle settings) {
  const std::string url = to_location(dataset);
  const StorageOptions storage = storage_options(settings);
  blocking([&] { remove_columns(url, columns, storage); });
}

}  // namespace

void bind_columns(nb::module_& module) {
  const nb::call_guard<ReleasedGil> released{};
  nb::class_<PyColumnJob>(module, "ColumnJob")
      .def_static("start", &PyColumnJob::start)
      .def_static("from_plan", &PyColumnJob::from_plan)
      .def("plan", &PyColumnJob::plan)
      .def("samples", &PyColumnJob::samples)
      .def("parts", &PyColumnJob::parts, released)
      .def("commit", &PyColumnJob::commit, released);
  nb::class_<PyColumnPart, PyWriter>(module, "ColumnPart")
      .def("__init__",
           [](PyColumnPart* self, const PyColumnJob& job, std::uint64_t begin, std::uint64_t end) {
             new (self)
                 PyColumnPart(std::make_unique<ColumnPart>(job.work(), SampleRange{begin, end}));
           })
      .def("next", &PyColumnPart::next);
  module.def("add_columns_from_files", from_files, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg());
  module.def("remove_columns", remove);
}

}  // namespace mdsio::python
