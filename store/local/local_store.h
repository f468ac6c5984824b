// The Store of a local folder.
#pragma once

#include <mdsio/store.h>

namespace mdsio {

/// The folder is made by the first write. A leading "~/" is the home folder.
/// Of the settings, only `single_writer` applies.
std::shared_ptr<Store> open_local_store(const std::string& folder,
                                        const StorageOptions& options = {});

}  // namespace mdsio
