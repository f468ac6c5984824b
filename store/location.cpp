// Location: picks the backend for a path or URL, and finds its parent.
#include <mdsio/store.h>

#include "base/text.h"
#include "store/http/url.h"
#include "store/local/local_store.h"
#include "store/remote/backends.h"

namespace mdsio {
namespace {

struct Backend {
  std::string_view scheme;
  net::OpenBackend* open;
};

constexpr Backend kBackends[] = {{"s3", net::open_s3},       {"gs", net::open_gcs},
                                 {"azure", net::open_azure}, {"azure-dl", net::open_azure},
                                 {"hf", net::open_hub},      {"http", net::open_web},
                                 {"https", net::open_web}};

std::string_view advice(std::string_view scheme) {
  if (scheme == "s3a" || scheme == "s3n") return "write s3://";
  if (scheme == "gcs") return "write gs://";
  if (scheme == "oci" || scheme == "r2")
    return "use its S3 API: s3:// with the setting endpoint_url";
  if (scheme == "dbfs") return "use the mounted path, such as /Volumes/… or /dbfs/…";
  if (scheme == "az" || scheme.starts_with("abfs") || scheme.starts_with("wasb")) {
    return "write azure://account.blob.core.windows.net/container/folder";
  }
  return "mount it or copy it to a folder";
}

}  // namespace

std::optional<Location> Location::parent() const {
  const std::size_t scheme = url_.find("://");
  if (store_ || scheme == std::string::npos || url_.starts_with("file://")) {
    const auto local = open()->local_path({});
    if (!local) return std::nullopt;
    std::filesystem::path path = local->lexically_normal();
    if (!path.has_filename()) path = path.parent_path();
    if (path == path.root_path()) return std::nullopt;
    return Location(path.parent_path());
  }
  const std::size_t slash = url_.rfind('/', url_.find_last_not_of('/'));
  if (slash <= scheme + 2) return std::nullopt;
  return Location(url_.substr(0, slash));
}

std::shared_ptr<Store> Location::open(const StorageOptions& options) const {
  if (store_) return store_;
  if (url_.empty()) throw InvalidArgument("the path of the dataset is empty");
  const std::size_t colon = url_.find(":/");
  if (colon == std::string::npos || url_.find('/') < colon) return open_local_store(url_, options);

  const std::string scheme = net::lower(net::trim(url_.substr(0, url_.find(':'))));
  const bool whole = url_.compare(colon, 3, "://") == 0;
  if (scheme == "file") return open_local_store(url_.substr(colon + (whole ? 3 : 1)), options);
  for (const Backend& backend : kBackends) {
    if (backend.scheme != scheme) continue;
    if (whole) return backend.open(scheme, std::string_view(url_).substr(colon + 3), options);
    throw InvalidArgument(cat("the URL starts with \"", scheme, ":/\" instead of \"", scheme,
                              "://\". A path object drops one slash, so pass a URL as a string"));
  }
  throw InvalidArgument(
      cat("the scheme ", quote(scheme), " is not supported; ", advice(scheme),
          ". Supported are local paths, s3, gs, azure, azure-dl, hf, http and https"));
}

}  // namespace mdsio
