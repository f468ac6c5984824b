// Writing local files so that a crash or a power cut leaves each one whole or absent.
#pragma once

#include <filesystem>

#include <mdsio/store.h>

namespace mdsio {

/// Makes `path` and the folders above it. False if it exists.
bool create_durably(const std::filesystem::path& path, const Payload& data);

/// Replaces `path`. The caller must hold the folder's lock.
void replace_durably(const std::filesystem::path& path, Bytes data);

/// Makes the name of a file durable, and those of the folders above it.
void sync_path(const std::filesystem::path& path);

}  // namespace mdsio
