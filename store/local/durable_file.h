// Writes local files so that a crash or a power cut leaves each one complete or absent.
#pragma once

#include <filesystem>

#include <mdsio/store.h>

#include "base/file.h"

namespace mdsio {

/// Makes the absolute path `folder`, and those above it.
void make_folder(const std::filesystem::path& folder);

/// Gives a scratch file the name `path`. Returns false if that exists or the link fails.
bool link_durably(const File& file, const std::filesystem::path& path);

/// Creates the file `path` and the folders above it. Returns false if it exists.
bool create_durably(const std::filesystem::path& path, const Payload& data);

/// Replaces `path` through `temporary`, an empty file. Returns false if that file was removed.
bool replace_durably(const std::filesystem::path& path, const std::filesystem::path& temporary,
                     Bytes data);
/// The same with a temporary file of its own.
bool replace_durably(const std::filesystem::path& path, Bytes data);

/// Makes the name of a file durable, and those of the folders above it.
void sync_path(const std::filesystem::path& path);

}  // namespace mdsio
