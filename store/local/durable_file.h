// Writes local files so that a crash or a power cut leaves each one complete or absent.
#pragma once

#include <filesystem>

#include <mdsio/store.h>

#include "base/file.h"
#include "store/local/file_system.h"

namespace mdsio {

/// A fresh name in a folder. Whatever has that name at the end is removed.
class TemporaryFile {
 public:
  explicit TemporaryFile(const std::filesystem::path& folder) : path_(temporary_in(folder)) {}
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile();

  const char* name() const { return path_.c_str(); }
  File create() const;
  void keep() { is_kept_ = true; }

 private:
  std::filesystem::path path_;
  bool is_kept_ = false;
};

/// Makes the absolute path `folder`, and those above it.
void make_folder(const std::filesystem::path& folder);

/// Gives a scratch file the name `path`. Returns false if that exists or the link fails.
bool link_durably(const File& file, const std::filesystem::path& path);

/// Creates the file `path` and the folders above it. Returns false if it exists.
/// `file_system` is asked only where the quickest way does not work.
bool create_durably(const std::filesystem::path& path, const Payload& data,
                    const std::function<FileSystem()>& file_system);

/// Replaces `path` through `temporary`, an empty file. Returns false if that file was removed.
bool replace_durably(const std::filesystem::path& path, const std::filesystem::path& temporary,
                     Bytes data);
/// The same for a single writer. Where files cannot be renamed, it overwrites `path` in place.
void replace_unlocked(const std::filesystem::path& path, Bytes data);

/// Makes the name of a file durable, and those of the folders above it.
void sync_path(const std::filesystem::path& path);

}  // namespace mdsio
