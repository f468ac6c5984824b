// A setting that is one of a few names.
#pragma once

#include <algorithm>
#include <span>

#include <mdsio/error.h>

#include "base/text.h"

namespace mdsio {

/// The place of `name` in `names`. Throws InvalidArgument that lists them.
inline std::size_t find_choice(std::span<const std::string_view> names, std::string_view name,
                               std::string_view setting) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return found - names.begin();
  std::string known;
  for (const std::string_view each : names) known += cat(known.empty() ? "" : ", ", each);
  throw InvalidArgument(cat(setting, " is ", quote(name), "; use one of ", known));
}

}  // namespace mdsio
