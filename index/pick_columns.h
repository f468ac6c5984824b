// The columns that a user asked for.
#pragma once

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include <mdsio/shard.h>
#include <mdsio/store.h>

#include "base/text.h"

namespace mdsio {

/// The places of `names` among the columns of `shard`; of all its columns if `names` is empty.
/// Throws InvalidArgument for a name that it lacks or that is given twice.
inline std::vector<std::size_t> pick_columns(const Store& store, const ShardEntry& shard,
                                             const std::vector<std::string>& names) {
  const Schema& schema = shard.config->schema;
  std::vector<std::size_t> places(names.empty() ? schema.size() : 0);
  std::iota(places.begin(), places.end(), 0);
  for (const std::string& name : names) {
    const auto place = schema.find(name);
    if (!place) {
      throw InvalidArgument(cat(store.url(shard.file().basename), ": there is no column ",
                                quote(name), "; there are ", schema.describe()));
    }
    if (std::ranges::count(places, *place) != 0) {
      throw InvalidArgument(cat("the column ", quote(name), " is given twice"));
    }
    places.push_back(*place);
  }
  return places;
}

}  // namespace mdsio
