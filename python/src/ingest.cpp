#include "python/src/ingest.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mdsio/ingest.h>

#include "ingest/option_names.h"
#include "maintain/json_report.h"
#include "python/src/host.h"
#include "python/src/tables.h"
#include "python/src/writer.h"

namespace mdsio::python {

InputOptions input_options(const nb::dict& reading) {
  using Texts = std::vector<std::string>;
  using Text = std::optional<std::string>;
  const nb::handle storage = reading["storage"];
  return {.format = records::parse_input_format(nb::cast<std::string>(reading["format"])),
          .storage = nb::len(storage) == 0 ? std::nullopt : std::optional(storage_options(storage)),
          .read_table = read_table,
          .include = nb::cast<Texts>(reading["include"]),
          .exclude = nb::cast<Texts>(reading["exclude"]),
          .field = nb::cast<Text>(reading["field"]).value_or(""),
          .csv = records::parse_csv_options(
              nb::cast<Text>(reading["separator"]), nb::cast<Text>(reading["quoting"]),
              nb::cast<std::optional<std::uint64_t>>(reading["header_line"]),
              nb::cast<Texts>(reading["names"]))};
}

namespace {

std::string ingest_files(nb::handle out, const nb::list& inputs, const nb::dict& settings,
                         const nb::dict& reading, bool reject,
                         std::optional<std::uint64_t> max_rejects, bool force, bool evolve,
                         bool dry_run) {
  IngestOptions options{.writer = writer_options(settings),
                        .input = input_options(reading),
                        .reject = reject || max_rejects,
                        .force = force,
                        .max_rejects = max_rejects,
                        .dry_run = dry_run};
  options.writer.evolve = evolve;
  const std::vector<std::string> given = to_locations(inputs);
  const std::string url = to_location(out);
  return without_gil([&] { return json_report(ingest(url, given, options)); });
}

std::string partition_files(nb::handle input, nb::handle out, std::uint64_t parts,
                            std::optional<std::string> stratify, const nb::dict& reading,
                            nb::handle storage) {
  const PartitionOptions options{.parts = parts,
                                 .stratify = std::move(stratify),
                                 .input = input_options(reading),
                                 .storage = storage_options(storage)};
  const std::string from = to_location(input);
  const std::string to = to_location(out);
  return without_gil([&] { return json_report(partition_records(from, to, options)); });
}

}  // namespace

void bind_ingest(nb::module_& module) {
  module.def("ingest", ingest_files, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg(), nb::arg(), nb::arg());
  module.def("partition", partition_files, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg(), nb::arg());
}

}  // namespace mdsio::python
