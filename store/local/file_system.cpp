#include "store/local/file_system.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/platform.h"
#include "store/local/durable_file.h"

namespace mdsio {

FileSystem FileSystem::probe(const std::filesystem::path& folder) {
  const TemporaryFile first(folder), linked(folder), renamed(folder), named(folder);
  first.create();
  const auto works = [&](int result) {
    if (result == 0 || errno == EINVAL || errno == EXDEV || is_unsupported(errno))
      return result == 0;
    throw_system_error(errno, folder, "try the calls of its file system");
  };
  const int link_error = ::link(first.name(), linked.name()) == 0 ? 0 : errno;
  // gcsfuse, s3fs, mountpoint-s3, blobfuse and rclone rename by copying, and do not identify
  // themselves. But unlike the FUSE drivers of real file systems, none of them has hard links.
  // They say so in several ways: rclone with EIO.
  if (link_error != 0 && mount_kind(folder.c_str()) == MountKind::kFuse) return {};
  errno = link_error;
  const bool links = works(link_error);
  const bool renames = works(::rename(first.name(), renamed.name()));
  return {.renames_atomically = renames,
          .names_exclusively =
              links || (renames && works(rename_if_absent(renamed.name(), named.name())))};
}

void forget_cached_name(const std::filesystem::path& path) {
  const std::filesystem::path folder = path.parent_path();
  // NFS asks the server whether a folder has changed when it is opened.
  const File opened(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), folder);
  // FUSE looks a name up afresh before it would create it. This never does: a folder has no links.
  if (opened.fd() >= 0) std::ignore = ::link((folder / ".").c_str(), path.c_str());
}

}  // namespace mdsio
