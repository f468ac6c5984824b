// The remote stores. `place` is what follows "scheme://". None of these contacts a server.
#pragma once

#include <mdsio/store.h>

namespace mdsio::net {

using OpenBackend = std::shared_ptr<Store>(std::string_view scheme, std::string_view place,
                                           const StorageOptions& options);
OpenBackend open_s3, open_azure, open_gcs, open_web, open_hub;

}  // namespace mdsio::net
