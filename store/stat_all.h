// Looking up many objects at once.
#pragma once

#include <span>

#include <mdsio/store.h>

namespace mdsio {

/// The result of stat() for each of `keys`, from parallel requests or from one listing.
std::vector<std::optional<ObjectInfo>> stat_all(Store& store, std::span<const std::string> keys);

}  // namespace mdsio
