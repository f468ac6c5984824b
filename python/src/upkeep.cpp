// Merging and maintenance. Each report is the JSON text that the command prints for --json.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/wait.h"
#include "maintain/json_report.h"
#include "python/src/host.h"
#include "python/src/pack.h"

namespace mdsio::python {
namespace {

using Names = std::vector<std::string>;

// The operations on one dataset. None needs the GIL, except where it takes a Python object.
class Upkeep {
 public:
  Upkeep(nb::handle dataset, nb::handle storage)
      : url_(to_location(dataset)), storage_(storage_options(storage)) {}

  std::string info() const { return json_report(dataset_info(url_, storage_)); }

  std::string log() const { return json_report(read_index(url_, storage_).state.log); }

  std::string stats(const Names& columns) const {
    return json_report(dataset_stats(url_, {.columns = columns, .storage = storage_}));
  }

  std::string verify(bool quick) const {
    return json_report(mdsio::verify(url_, {.quick = quick, .storage = storage_}));
  }

  std::string checksum() const { return json_report(add_checksums(url_, {.storage = storage_})); }

  std::string count_tokens(const nb::dict& settings, const std::string& view, bool replace) const {
    const Pack pack = to_pack(settings);
    return without_gil([&] {
      return json_report(mdsio::count_tokens(url_, pack, {view, replace, nullptr, storage_}));
    });
  }

  std::string gc(std::int64_t seconds, bool dry_run) const {
    const GcOptions options{std::chrono::seconds(seconds), dry_run, storage_};
    return json_report(collect_garbage(url_, options), dry_run);
  }

  std::string reindex(bool skip_bad, bool dry_run, bool evolve) const {
    return json_report(mdsio::reindex(url_, {skip_bad, dry_run, storage_, evolve}), dry_run);
  }

  nb::bytes rejects() const {
    std::string rows;
    blocking([&] { read_rejects(url_, [&](Bytes bytes) { rows += bytes; }, storage_); });
    return nb::bytes(rows.data(), rows.size());
  }

  std::string purge(bool dry_run) const {
    return json_report(purge_rejects(url_, {dry_run, storage_}), dry_run);
  }

  std::string compact(const std::optional<std::string>& compression,
                      const std::optional<Names>& hashes, std::optional<std::uint64_t> size_limit,
                      std::optional<std::uint64_t> piece_size, bool dry_run) const {
    const CompactOptions options{compression, hashes,   size_limit, dry_run,
                                 nullptr,     storage_, piece_size};
    return json_report(mdsio::compact(url_, options), dry_run);
  }

  std::string merge(const nb::list& parts, nb::handle keep_local, bool copy, bool skip_incomplete,
                    bool dry_run, bool evolve) const {
    MergeOptions options{to_locations(parts), copy, skip_incomplete, dry_run,
                         to_location(keep_local)};
    options.storage = storage_;
    options.evolve = evolve;
    return without_gil([&] { return json_report(merge_index(url_, options), dry_run); });
  }

 private:
  std::string url_;
  StorageOptions storage_;
};

}  // namespace

void bind_upkeep(nb::module_& module) {
  const nb::call_guard<ReleasedGil> released{};
  nb::class_<Upkeep>(module, "Upkeep")
      .def(nb::init<nb::handle, nb::handle>())
      .def("info", &Upkeep::info, released)
      .def("log", &Upkeep::log, released)
      .def("stats", &Upkeep::stats, released)
      .def("verify", &Upkeep::verify, released)
      .def("checksum", &Upkeep::checksum, released)
      .def("count_tokens", &Upkeep::count_tokens)
      .def("gc", &Upkeep::gc, released)
      .def("reindex", &Upkeep::reindex, released)
      .def("compact", &Upkeep::compact, nb::arg().none(), nb::arg().none(), nb::arg().none(),
           nb::arg().none(), nb::arg(), released)
      .def("rejects", &Upkeep::rejects)
      .def("purge", &Upkeep::purge, released)
      .def("merge", &Upkeep::merge);
}

}  // namespace mdsio::python
