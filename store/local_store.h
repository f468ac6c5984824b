// The Store of a local folder.
#pragma once

#include <mdsio/store.h>

namespace mdsio {

/// What the names of temporary files end in. Only a crash leaves one behind.
inline constexpr std::string_view kTemporarySuffix = ".mdsio-tmp";

/// The folder is made by the first write. A leading "~/" is the home folder.
std::shared_ptr<Store> open_local_store(const std::string& folder);

}  // namespace mdsio
