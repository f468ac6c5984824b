#include "python/src/pack.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "reader/pack/pack_options.h"

namespace mdsio::python {

Pack to_pack(const nb::dict& settings) {
  const auto text = [&](const char* key) { return nb::cast<std::string>(settings[key]); };
  Pack pack{.column = text("column"),
            .length = nb::cast<std::uint64_t>(settings["length"]),
            .separator = nb::cast<std::optional<std::int64_t>>(settings["separator"]),
            .padding = nb::cast<std::int64_t>(settings["padding"]),
            .method = parse_pack_method(text("method")),
            .too_long = parse_too_long(text("too_long"))};
  if (!settings["dtype"].is_none()) pack.dtype = parse_token_dtype(text("dtype"));
  if (!settings["row_dtype"].is_none()) pack.row_dtype = parse_token_dtype(text("row_dtype"));
  using Aligned =
      std::tuple<std::string, std::optional<double>, double, std::optional<std::string>>;
  for (auto& [column, separator, padding, dtype] :
       nb::cast<std::vector<Aligned>>(settings["aligned"])) {
    pack.aligned.push_back({std::move(column), separator, padding});
    if (dtype) pack.aligned.back().row_dtype = parse_token_dtype(*dtype);
  }
  return pack;
}

std::vector<Stage> to_schedule(nb::handle stages) {
  using Pair = std::pair<std::uint64_t, std::map<std::string, double>>;
  std::vector<Stage> schedule;
  for (auto& [from, weights] : nb::cast<std::vector<Pair>>(stages)) {
    schedule.push_back({from, std::move(weights)});
  }
  return schedule;
}

}  // namespace mdsio::python
