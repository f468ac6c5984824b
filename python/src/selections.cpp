// Tags, views, deleting and scanning. Each report is the JSON text that the command prints.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "export/arrow_scan.h"
#include "maintain/json_report.h"
#include "python/src/host.h"
#include "python/src/tables.h"

namespace mdsio::python {
namespace {

using Ranges = nb::ndarray<const std::uint64_t, nb::shape<-1, 2>, nb::c_contig>;

// The arguments of a call, from mdsio.selections.arguments().
class Call {
 public:
  explicit Call(nb::dict arguments)
      : dataset(to_location(arguments["dataset"])),
        at{nb::cast<std::optional<std::uint64_t>>(arguments["revision"]),
           nb::cast<std::string>(arguments["tag"]), storage_options(arguments["storage"])},
        arguments_(std::move(arguments)) {}

  template <class T>
  T get(const char* name) const {
    return nb::cast<T>(arguments_[name]);
  }
  std::optional<std::string> text(const char* name) const {
    return get<std::optional<std::string>>(name);
  }
  std::optional<std::vector<SampleRange>> ranges() const {
    if (arguments_["ranges"].is_none()) return std::nullopt;
    const auto pairs = get<Ranges>("ranges");
    std::vector<SampleRange> ranges(pairs.shape(0));
    for (std::size_t i = 0; i < ranges.size(); ++i) ranges[i] = {pairs(i, 0), pairs(i, 1)};
    return ranges;
  }
  ExportOptions export_options() const {
    return {.columns = get<std::vector<std::string>>("columns"),
            .revision = at.revision,
            .json_as_text = get<bool>("json_as_text"),
            .storage = at.storage,
            .tag = at.tag,
            .view = text("view").value_or(""),
            .where = text("where")};
  }

  const std::string dataset;
  const RevisionOptions at;

 private:
  nb::dict arguments_;
};

std::string tag(const nb::dict& arguments, const std::string& name) {
  const Call call(arguments);
  return without_gil([&] { return json_report(add_tag(call.dataset, name, call.at)); });
}

std::string revert_to(const nb::dict& arguments, bool dry_run) {
  const Call call(arguments);
  return without_gil([&] { return json_report(revert(call.dataset, call.at, dry_run), dry_run); });
}

std::string view(const nb::dict& arguments, const std::string& name, bool replace) {
  const Call call(arguments);
  const ViewOptions options{call.text("where"),
                            call.text("unique"),
                            call.ranges(),
                            call.at.revision,
                            call.at.tag,
                            replace,
                            nullptr,
                            call.at.storage};
  return without_gil([&] { return json_report(make_view(call.dataset, name, options)); });
}

std::string delete_some(const nb::dict& arguments, bool dry_run) {
  const Call call(arguments);
  const DeleteSelection selection{call.ranges(), call.text("where"), call.text("duplicates"),
                                  call.at.revision, call.at.tag};
  const DeleteOptions options{dry_run, nullptr, call.at.storage};
  return without_gil(
      [&] { return json_report(delete_selected(call.dataset, selection, options), dry_run); });
}

std::uint64_t export_to(const nb::dict& arguments, nb::handle file, bool overwrite) {
  const Call call(arguments);
  const ExportTarget target{to_location(file), overwrite, call.text("compression"), write_parquet,
                            call.at.storage};
  const ExportOptions options = call.export_options();
  return without_gil([&] { return export_dataset(call.dataset, target, options); });
}

ArrowScan scan(const nb::dict& arguments, const std::string& number_column) {
  const Call call(arguments);
  const ExportOptions options = call.export_options();
  return without_gil([&] {
    return ArrowScan({open_source(call.dataset, options)}, options.json_as_text, number_column);
  });
}

// The capsule releases the struct, unless a consumer has taken it.
template <class T>
nb::capsule to_capsule(ArrowOwner<T> owned, const char* name) {
  return {new T(owned.release()), name, [](void* pointer) noexcept {
            const std::unique_ptr<T> held(static_cast<T*>(pointer));
            if (held->release != nullptr) held->release(held.get());
          }};
}

template <class Remove>
auto remover(Remove remove) {
  return [remove](const nb::dict& arguments, const std::string& name) {
    const Call call(arguments);
    blocking([&] { remove(call.dataset, name, call.at.storage); });
  };
}

}  // namespace

void bind_selections(nb::module_& module) {
  nb::class_<ArrowScan>(module, "ArrowScan")
      .def("schema",
           [](const ArrowScan& self) { return to_capsule(self.schema(), "arrow_schema"); })
      .def("stream",
           [](const ArrowScan& self) { return to_capsule(self.stream(), "arrow_array_stream"); });
  module.def("add_tag", tag)
      .def("remove_tag", remover(remove_tag))
      .def("revert", revert_to)
      .def("make_view", view)
      .def("remove_view", remover(remove_view))
      .def("delete", delete_some)
      .def("export", export_to)
      .def("scan", scan);
}

}  // namespace mdsio::python
