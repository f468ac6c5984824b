// Each function gives the JSON text that its command prints for --json.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mdsio/export.h>

#include "base/wait.h"
#include "cli/upkeep_json.h"
#include "python/src/host.h"
#include "python/src/tables.h"

namespace mdsio::python {
namespace {

using cli::json_report;
using Names = std::vector<std::string>;

// Runs `work` on the dataset's location and storage options, without the GIL.
template <class Work>
auto on_dataset(nb::handle dataset, nb::handle storage, Work work) {
  const std::string url = to_location(dataset);
  const StorageOptions options = storage_options(storage);
  decltype(work(url, options)) result;
  blocking([&] { result = work(url, options); });
  return result;
}

std::string info(nb::handle dataset, nb::handle storage) {
  return on_dataset(dataset, storage, [](const auto& url, const auto& options) {
    return json_report(dataset_info(url, options));
  });
}

std::string log(nb::handle dataset, nb::handle storage) {
  return on_dataset(dataset, storage, [](const auto& url, const auto& options) {
    return json_report(read_index(url, options).state.log);
  });
}

std::string check(nb::handle dataset, nb::handle storage, bool quick) {
  return on_dataset(dataset, storage, [&](const auto& url, const auto& options) {
    return json_report(verify(url, {.quick = quick, .storage = options}));
  });
}

std::string stats(nb::handle dataset, nb::handle storage, const Names& columns) {
  return on_dataset(dataset, storage, [&](const auto& url, const auto& options) {
    return json_report(dataset_stats(url, {.columns = columns, .storage = options}));
  });
}

std::string gc(nb::handle dataset, nb::handle storage, std::int64_t seconds, bool dry_run) {
  return on_dataset(dataset, storage, [&](const auto& url, const auto& options) {
    return json_report(collect_garbage(url, {std::chrono::seconds(seconds), dry_run, options}),
                       dry_run);
  });
}

std::string rebuild(nb::handle folder, nb::handle storage, bool skip_bad, bool dry_run) {
  return on_dataset(folder, storage, [&](const auto& url, const auto& options) {
    return json_report(reindex(url, {skip_bad, dry_run, options}), dry_run);
  });
}

std::string join(nb::handle dataset, nb::handle storage,
                 const std::optional<std::string>& compression, const std::optional<Names>& hashes,
                 std::optional<std::uint64_t> size_limit, bool dry_run) {
  return on_dataset(dataset, storage, [&](const auto& url, const auto& options) {
    return json_report(compact(url, {compression, hashes, size_limit, dry_run, nullptr, options}),
                       dry_run);
  });
}

std::string remove(nb::handle dataset, nb::handle storage,
                   const std::vector<std::pair<std::uint64_t, std::uint64_t>>& pairs,
                   std::uint64_t revision, bool dry_run) {
  std::vector<SampleRange> ranges;
  ranges.reserve(pairs.size());
  for (const auto& [begin, end] : pairs) ranges.push_back({begin, end});
  return on_dataset(dataset, storage, [&](const auto& url, const auto& options) {
    return json_report(
        delete_samples(url, std::move(ranges), revision, {dry_run, nullptr, options}), dry_run);
  });
}

std::uint64_t write_out(nb::handle dataset, nb::handle storage, nb::handle file,
                        const Names& columns, std::optional<std::uint64_t> revision,
                        const std::optional<std::string>& compression, bool json_as_text,
                        bool overwrite) {
  ExportTarget target{to_location(file), overwrite, compression, write_parquet};
  return on_dataset(dataset, storage, [&](const auto& url, const auto& options) {
    target.storage = options;
    return export_dataset(url, target, {columns, revision, json_as_text, nullptr, options});
  });
}

}  // namespace

void bind_upkeep(nb::module_& module) {
  module.def("dataset_info", info);
  module.def("dataset_log", log);
  module.def("dataset_stats", stats);
  module.def("verify", check);
  module.def("collect_garbage", gc);
  module.def("reindex", rebuild);
  module.def("compact", join, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
             nb::arg().none(), nb::arg());
  module.def("delete_samples", remove);
  module.def("export_dataset", write_out, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg());
}

}  // namespace mdsio::python
