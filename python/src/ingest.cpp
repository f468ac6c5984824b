#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <mdsio/ingest.h>

#include "maintain/json_report.h"
#include "python/src/host.h"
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

std::string ingest_files(nb::handle out, const nb::list& inputs, const nb::dict& settings,
                         const std::string& format, nb::handle input_storage, bool reject,
                         bool force) {
  const IngestOptions options{.writer = writer_options(settings),
                              .input = input_options(format, input_storage),
                              .reject = reject,
                              .force = force};
  const std::vector<std::string> given = to_locations(inputs);
  const std::string url = to_location(out);
  return without_gil([&] { return json_report(ingest(url, given, options)); });
}

std::string partition_files(nb::handle input, nb::handle out, std::uint64_t parts,
                            std::optional<std::string> stratify, const std::string& format,
                            nb::handle input_storage, nb::handle storage) {
  const PartitionOptions options{.parts = parts,
                                 .stratify = std::move(stratify),
                                 .input = input_options(format, input_storage),
                                 .storage = storage_options(storage)};
  const std::string from = to_location(input);
  const std::string to = to_location(out);
  return without_gil([&] { return json_report(partition_records(from, to, options)); });
}

}  // namespace

void bind_ingest(nb::module_& module) {
  module.def("ingest", ingest_files);
  module.def("partition", partition_files, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg(), nb::arg(), nb::arg());
}

}  // namespace mdsio::python
