// Views and added columns cover a dataset's first samples, and lag behind after an append.
#pragma once

#include <span>

#include <mdsio/index.h>

namespace mdsio {

/// Throws InvalidArgument that lists the views.
const StoredView& find_view(const Store& store, const IndexState& state, const std::string& name);

struct Coverage {
  std::uint64_t samples = 0;
  /// Says what lags and how to extend it. Empty if nothing does, or only a view made from a list.
  std::string lag;

  /// Warns of the lag, if there is one, that the later samples are left out.
  void warn() const;
};

/// How many of `samples` the view of this name, if any, and all of `groups` cover.
Coverage coverage_of(const Store& store, const IndexState& state, std::uint64_t samples,
                     const std::string& view, std::span<const ColumnGroup> groups);

}  // namespace mdsio
