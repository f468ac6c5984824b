#include "format/column_selection.h"

#include <algorithm>
#include <numeric>

#include <mdsio/error.h>

#include "base/text.h"

namespace mdsio {

std::vector<std::size_t> select_columns(const Schema& schema, std::span<const std::string> names,
                                        const std::function<std::string()>& describe_source) {
  std::vector<std::size_t> positions(names.empty() ? schema.size() : 0);
  std::iota(positions.begin(), positions.end(), 0);
  for (const std::string& name : names) {
    const auto position = schema.find(name);
    if (!position) {
      throw InvalidArgument(cat(describe_source ? describe_source() + " has" : "there is",
                                " no column ", quote(name), "; the columns are ",
                                printable(schema.describe())));
    }
    if (std::ranges::count(positions, *position) == 0) positions.push_back(*position);
  }
  return positions;
}

std::vector<SelectedColumn> select_columns(const Schema& stored, const EvolvedColumns* evolved,
                                           std::span<const std::string> names,
                                           const std::function<std::string()>& describe_source) {
  const Schema& shown = evolved != nullptr ? evolved->schema : stored;
  std::vector<SelectedColumn> selected;
  for (const std::size_t i : select_columns(shown, names, describe_source)) {
    SelectedColumn& next = selected.emplace_back(SelectedColumn{&shown[i], i});
    if (evolved == nullptr) continue;
    next.position = stored.find(shown[i].name);
    next.is_nullable = std::ranges::count(evolved->nullable, shown[i].name) != 0;
  }
  return selected;
}

}  // namespace mdsio
