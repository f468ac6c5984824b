// Merging and maintenance. Each report is the JSON text that the command prints for --json.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mdsio/export.h>

#include "maintain/json_report.h"
#include "python/src/host.h"
#include "python/src/tables.h"

namespace mdsio::python {
namespace {

using Names = std::vector<std::string>;
using Url = const std::string&;
using Storage = const StorageOptions&;

// Calls `work` with the dataset's location, its storage options and `arguments`, without the GIL.
template <class Work, class... Arguments>
auto on_dataset(nb::handle dataset, nb::handle storage, Work work, const Arguments&... arguments) {
  const std::string url = to_location(dataset);
  const StorageOptions options = storage_options(storage);
  return without_gil([&] { return work(url, options, arguments...); });
}

// Makes `work` a function for Python, whose first two arguments are converted by on_dataset().
template <class... Arguments>
auto wrap(std::string (*work)(Url, Storage, Arguments...)) {
  return [work](nb::handle dataset, nb::handle storage, Arguments... arguments) {
    return on_dataset(dataset, storage, work, arguments...);
  };
}

std::string run_info(Url url, Storage storage) { return json_report(dataset_info(url, storage)); }

std::string run_log(Url url, Storage storage) {
  return json_report(read_index(url, storage).state.log);
}

std::string run_verify(Url url, Storage storage, bool quick) {
  return json_report(verify(url, {.quick = quick, .storage = storage}));
}

std::string run_stats(Url url, Storage storage, const Names& columns) {
  return json_report(dataset_stats(url, {.columns = columns, .storage = storage}));
}

std::string run_gc(Url url, Storage storage, std::int64_t seconds, bool dry_run) {
  return json_report(collect_garbage(url, {std::chrono::seconds(seconds), dry_run, storage}),
                     dry_run);
}

std::string run_reindex(Url url, Storage storage, bool skip_bad, bool dry_run) {
  return json_report(reindex(url, {skip_bad, dry_run, storage}), dry_run);
}

std::string run_compact(Url url, Storage storage, const std::optional<std::string>& compression,
                        const std::optional<Names>& hashes, std::optional<std::uint64_t> size_limit,
                        bool dry_run) {
  return json_report(compact(url, {compression, hashes, size_limit, dry_run, nullptr, storage}),
                     dry_run);
}

std::string run_delete(Url url, Storage storage,
                       const std::vector<std::pair<std::uint64_t, std::uint64_t>>& pairs,
                       std::uint64_t revision, bool dry_run) {
  std::vector<SampleRange> ranges;
  ranges.reserve(pairs.size());
  for (const auto& [begin, end] : pairs) ranges.push_back({begin, end});
  return json_report(delete_samples(url, std::move(ranges), revision, {dry_run, nullptr, storage}),
                     dry_run);
}

std::string run_merge(nb::handle root, const nb::list& parts, nb::handle keep_local, bool copy,
                      bool skip_incomplete, bool dry_run, nb::handle storage) {
  MergeOptions merging{to_locations(parts), copy, skip_incomplete, dry_run,
                       to_location(keep_local)};
  return on_dataset(root, storage, [&](Url url, Storage options) {
    merging.storage = options;
    return json_report(merge_index(url, merging), dry_run);
  });
}

std::uint64_t run_export(nb::handle dataset, nb::handle storage, nb::handle file,
                         const Names& columns, std::optional<std::uint64_t> revision,
                         const std::optional<std::string>& compression, bool json_as_text,
                         bool overwrite) {
  ExportTarget target{to_location(file), overwrite, compression, write_parquet};
  return on_dataset(dataset, storage, [&](Url url, Storage options) {
    target.storage = options;
    return export_dataset(url, target, {columns, revision, json_as_text, nullptr, options});
  });
}

}  // namespace

void bind_upkeep(nb::module_& module) {
  module.def("dataset_info", wrap(run_info));
  module.def("dataset_log", wrap(run_log));
  module.def("dataset_stats", wrap(run_stats));
  module.def("verify", wrap(run_verify));
  module.def("collect_garbage", wrap(run_gc));
  module.def("merge_index", run_merge);
  module.def("reindex", wrap(run_reindex));
  module.def("compact", wrap(run_compact), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
             nb::arg().none(), nb::arg());
  module.def("delete_samples", wrap(run_delete));
  module.def("export_dataset", run_export, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg());
}

}  // namespace mdsio::python
