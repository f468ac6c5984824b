// The remote stores. `place` is what follows "scheme://". None of these contacts a server.
#pragma once

#include <mdsio/store.h>

namespace mdsio::net {

std::shared_ptr<Store> open_s3(std::string_view scheme, std::string_view place,
                               const StorageOptions& options);
std::shared_ptr<Store> open_azure(std::string_view scheme, std::string_view place,
                                  const StorageOptions& options);
std::shared_ptr<Store> open_gcs(std::string_view scheme, std::string_view place,
                                const StorageOptions& options);
std::shared_ptr<Store> open_web(std::string_view scheme, std::string_view place,
                                const StorageOptions& options);
std::shared_ptr<Store> open_hub(std::string_view scheme, std::string_view place,
                                const StorageOptions& options);

}  // namespace mdsio::net
