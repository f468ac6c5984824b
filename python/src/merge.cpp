#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mdsio/merge.h>

#include "base/wait.h"
#include "python/src/host.h"
#include "python/src/report.h"

namespace mdsio::python {
namespace {

nb::dict merge(nb::handle root, const nb::list& parts, nb::handle keep_local, bool copy,
               bool skip_incomplete, bool dry_run, nb::handle storage) {
  MergeOptions options{.copy = copy,
                       .skip_incomplete = skip_incomplete,
                       .dry_run = dry_run,
                       .keep_local = to_location(keep_local),
                       .storage = storage_options(storage)};
  for (const nb::handle part : parts) options.parts.push_back(to_location(part));
  MergeResult result;
  blocking([&, url = to_location(root)] { result = merge_index(url, options); });
  nb::dict report;
  report["changed"] = result.changed;
  report["revision"] = result.revision;
  report["samples"] = result.samples;
  report["shards"] = result.shards;
  report["parts"] = result.parts;
  report["added"] = result.added;
  report["replaced"] = result.replaced;
  report["removed"] = result.removed;
  report["skipped"] = result.skipped;
  report["report"] = to_dict(result.report);
  return report;
}

}  // namespace

void bind_merge(nb::module_& module) { module.def("merge_index", merge); }

}  // namespace mdsio::python
