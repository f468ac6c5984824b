#include "index/coverage.h"

#include <mdsio/warning.h>

#include "base/text.h"

namespace mdsio {

const StoredView& find_view(const Store& store, const IndexState& state, const std::string& name) {
  const auto found = state.views.find(name);
  if (found != state.views.end()) return found->second;
  std::string known;
  for (const auto& view : state.views) known += cat(known.empty() ? "" : ", ", quote(view.first));
  throw InvalidArgument(
      cat(store.url(), ": revision ", state.revision, " has no view ", quote(name),
          known.empty() ? ", nor any other" : "; its views are " + known,
          ". A view that was removed or reverted is still in the earlier revisions"));
}

void Coverage::warn() const {
  if (!lag.empty()) mdsio::warn(lag + ". Until then the later samples are left out");
}

Coverage coverage_of(const Store& store, const IndexState& state, std::uint64_t samples,
                     const std::string& view, std::span<const ColumnGroup> groups) {
  Coverage coverage{samples};
  const auto limit = [&](std::uint64_t covered, const std::string& what,
                         const std::string& remedy) {
    if (covered >= coverage.samples) return;
    coverage = {covered, cat(printable(store.url()), ": ", what, " covers only the first ", covered,
                             " of ", samples, " samples. ", remedy)};
  };
  if (!view.empty()) {
    const StoredView& stored = find_view(store, state, view);
    limit(stored.covered, "the view " + quote(view),
          cat("Run `mds view ", shell_word(store.url()), ' ', shell_word(view), "` to extend it"));
    if (stored.is_list()) coverage.lag.clear();
  }
  for (const ColumnGroup& group : groups) {
    std::string names;
    for (const auto& column : group.columns) names += cat(names.empty() ? "" : ", ", column.first);
    limit(group.covered, "the added column " + quote(names), "Add it again to fill in the rest");
  }
  return coverage;
}

}  // namespace mdsio
