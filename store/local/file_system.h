// What the file system of a folder can do. docs/clusters.md has the table. Thread-safe.
#pragma once

#include <filesystem>

namespace mdsio {

struct FileSystem {
  /// Tries the calls on empty files in `folder`, which must exist. Throws StoreError.
  static FileSystem probe(const std::filesystem::path& folder);

  /// Whether a rename is one step for all hosts. A commit's lock needs no more than that.
  bool renames_atomically = false;
  /// Whether a finished file can be given a name in one step that fails if the name is taken.
  bool names_exclusively = false;
};

/// Makes this host forget what it has cached about the name `path`. A network file system may
/// otherwise go on showing, for up to a minute, a file that another host has replaced.
void forget_cached_name(const std::filesystem::path& path);

}  // namespace mdsio
