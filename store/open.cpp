// Picks the backend for a path or URL.
#include <mdsio/store.h>

#include "format/text.h"
#include "store/local_store.h"

namespace mdsio {

std::shared_ptr<Store> Location::open(const StorageOptions& /*options*/) const {
  if (store_) return store_;
  if (url_.empty()) throw InvalidArgument("the path of the dataset is empty");
  if (url_.starts_with("file://")) return open_local_store(url_.substr(7));
  const std::size_t colon = url_.find(":/");
  if (colon == std::string::npos || url_.find('/') < colon) return open_local_store(url_);
  throw InvalidArgument(cat("the scheme ", quote(url_.substr(0, colon)), " is not supported"));
}

}  // namespace mdsio
