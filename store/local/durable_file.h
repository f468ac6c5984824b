// Writing local files so that a crash or a power cut leaves each one whole or absent.
#pragma once

#include <filesystem>

#include <mdsio/store.h>

#include "base/file.h"

namespace mdsio {

/// Makes the absolute path `folder`, and those above it.
void make_folder(const std::filesystem::path& folder);

/// Gives a scratch file the name `path`. False if the name is taken or the file cannot have one.
bool link_durably(const File& file, const std::filesystem::path& path);

/// Makes `path` and the folders above it. False if it exists.
bool create_durably(const std::filesystem::path& path, const Payload& data);

/// Replaces `path` by way of `temporary`, an empty file. False if somebody removed that file first.
bool replace_durably(const std::filesystem::path& path, const std::filesystem::path& temporary,
                     Bytes data);
/// The same with a temporary file of its own.
bool replace_durably(const std::filesystem::path& path, Bytes data);

/// Makes the name of a file durable, and those of the folders above it.
void sync_path(const std::filesystem::path& path);

}  // namespace mdsio
