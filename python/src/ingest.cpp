#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <mdsio/ingest.h>

#include "base/wait.h"
#include "python/src/host.h"
#include "python/src/report.h"
#include "python/src/tables.h"
#include "python/src/writer.h"

namespace mdsio::python {
namespace {

InputOptions input_options(const std::string& format, nb::handle storage) {
  return {.format = format == "json"   ? InputFormat::kJson
                    : format == "text" ? InputFormat::kText
                                       : InputFormat::kAuto,
          .storage = nb::len(storage) == 0 ? std::nullopt : std::optional(storage_options(storage)),
          .read_table = read_table};
}

nb::dict ingest_files(nb::handle out, const nb::list& inputs, const nb::dict& settings,
                      const std::string& format, nb::handle input_storage, bool reject,
                      bool force) {
  const IngestOptions options{.writer = writer_options(settings),
                              .input = input_options(format, input_storage),
                              .reject = reject,
                              .force = force};
  std::vector<std::string> given;
  for (const nb::handle input : inputs) given.push_back(to_location(input));
  IngestResult result;
  blocking([&, url = to_location(out)] { result = ingest(url, given, options); });
  nb::dict report = to_dict(result.report);
  nb::del(report["counters"]);
  report["columns"] = result.columns;
  report["inputs"] = result.inputs;
  report["known_inputs"] = result.known_inputs;
  report["known_rows"] = result.known_rows;
  report["ignored"] = result.ignored;
  return report;
}

nb::dict partition_files(nb::handle input, nb::handle out, std::uint64_t parts,
                         std::optional<std::string> stratify, const std::string& format,
                         nb::handle input_storage, nb::handle storage) {
  const PartitionOptions options{.parts = parts,
                                 .stratify = std::move(stratify),
                                 .input = input_options(format, input_storage),
                                 .storage = storage_options(storage)};
  PartitionResult result;
  blocking([&, from = to_location(input), to = to_location(out)] {
    result = partition_records(from, to, options);
  });
  nb::list files;
  for (const auto& part : result.parts) {
    nb::dict file;
    file["file"] = part.file;
    file["rows"] = part.rows;
    files.append(file);
  }
  nb::dict report;
  report["parts"] = files;
  report["labels"] = result.labels;
  report["unlabelled_rows"] = result.unlabelled_rows;
  report["ignored"] = result.ignored;
  return report;
}

}  // namespace

void bind_ingest(nb::module_& module) {
  module.def("ingest", ingest_files);
  module.def("partition", partition_files, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg(), nb::arg(), nb::arg());
}

}  // namespace mdsio::python
