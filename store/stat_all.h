// Looking up many objects at once.
#pragma once

#include <span>

#include <mdsio/store.h>

namespace mdsio {

/// What stat() gives for each of `keys`. A bucket is asked in parallel, or for one listing.
std::vector<std::optional<ObjectInfo>> stat_all(Store& store, std::span<const std::string> keys);

}  // namespace mdsio
