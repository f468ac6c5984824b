#include <mdsio/store.h>

namespace mdsio {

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

}  // namespace mdsio
