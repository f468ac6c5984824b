#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "base/wait.h"
#include "python/src/host.h"
#include "python/src/writer.h"
#include "writer/part_task.h"

namespace mdsio::python {
namespace {

class PyPartWriter : public PyWriter {
 public:
  PyPartWriter(const std::string& out, std::shared_ptr<PartTask> task)
      : PyWriter(task->open_writer(out)), task_(std::move(task)) {}

  std::string receipt() {
    with_writer([](DatasetWriter& writer) { writer.finish(std::nullopt); });
    return task_->receipt();
  }

 private:
  std::shared_ptr<PartTask> task_;
};

}  // namespace

void bind_distributed(nb::module_& module) {
  nb::class_<DistributedWrite>(module, "DistributedWrite")
      .def("__init__",
           [](DistributedWrite* self, nb::handle out, const nb::dict& settings) {
             const std::string location = to_location(out);
             const WriterOptions options = writer_options(settings);
             blocking([&] { new (self) DistributedWrite(location, options); });
           })
      .def("is_done", &DistributedWrite::is_done)
      .def("columns", &DistributedWrite::columns)
      .def("plan", &DistributedWrite::plan)
      .def("commit", [](DistributedWrite& self, const std::vector<std::string>& receipts,
                        std::uint64_t partitions) {
        return without_gil([&] { return self.commit(receipts, partitions); });
      });

  nb::class_<PyPartWriter, PyWriter>(module, "PartWriter")
      .def("__init__",
           [](PyPartWriter* self, nb::handle out, std::string_view plan, std::uint64_t partition,
              const nb::dict& settings) {
             const WriterOptions options = writer_options(settings);
             new (self)
                 PyPartWriter(to_location(out),
                              std::make_shared<PartTask>(
                                  plan, partition, PartOptions{options.columns, options.storage}));
           })
      .def("receipt", &PyPartWriter::receipt);
  module.def("empty_receipt", empty_receipt);
}

}  // namespace mdsio::python
