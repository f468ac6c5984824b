// Where the cache is, and who may use it. docs/cache.md has the rules. Thread-safe.
#pragma once

#include <filesystem>

#include "base/file.h"

namespace mdsio {

/// Our own folder inside `local`, or if that is empty or will not do, inside $MDSIO_CACHE or the
/// user's cache folder. It is not made here.
std::filesystem::path choose_cache_folder(const std::filesystem::path& local);

/// Opens a file of the cache with O_CREAT, and makes its folder if that is missing.
File create_in_cache(const std::filesystem::path& path, int flags);

}  // namespace mdsio
