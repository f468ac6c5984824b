// A FUSE file system that shows the folder $BEHIND, without the abilities that $LACKS names:
//
//   link, rename, fsync, mmap   that call
//   manners                     hard links, and the right error for that
//   rewrite                     any write but that of a whole file, from its start to its end
//   coherence                   any news of what others do to the folder, for a minute
//
// It never has unnamed files or RENAME_NOREPLACE, and its locks hold on this mount only.
// While the file $BEHIND.fails exists, reads fail; while $BEHIND.hangs does, they wait.
#define _GNU_SOURCE
#define FUSE_USE_VERSION 31
#include <dirent.h>
#include <errno.h>
#include <fuse.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int lacks(const char* ability) { return strstr(getenv("LACKS"), ability) != NULL; }
static int result(long value) { return value < 0 ? -errno : value; }

static char* join(char* out, const char* rest) {
  snprintf(out, PATH_MAX, "%s%s", getenv("BEHIND"), rest);
  return out;
}
#define BEHIND(path) join((char[PATH_MAX]){}, path)

static void* on_init(struct fuse_conn_info* connection, struct fuse_config* config) {
  config->direct_io = lacks("mmap");
  config->kernel_cache = lacks("coherence");
  config->entry_timeout = config->attr_timeout = config->negative_timeout = lacks("coherence") ? 60 : 0;
  config->hard_remove = config->nullpath_ok = 1;
  return NULL;
}

static int on_getattr(const char* path, struct stat* status, struct fuse_file_info* file) {
  return result(file ? fstat(file->fh, status) : lstat(BEHIND(path), status));
}

static int on_opendir(const char* path, struct fuse_file_info* file) {
  const int fd = open(BEHIND(path), O_RDONLY | O_DIRECTORY);
  file->fh = fd;
  return fd < 0 ? -errno : 0;
}

static int on_readdir(const char* path, void* out, fuse_fill_dir_t fill, off_t offset,
                      struct fuse_file_info* file, enum fuse_readdir_flags flags) {
  DIR* folder = fdopendir(dup(file->fh));
  if (!folder) return -errno;
  for (struct dirent* entry; (entry = readdir(folder));) fill(out, entry->d_name, NULL, 0, 0);
  return closedir(folder);
}

static int on_create(const char* path, mode_t mode, struct fuse_file_info* file) {
  const int is_whole = (file->flags & O_WRONLY) && (file->flags & (O_CREAT | O_TRUNC));
  if (lacks("rewrite") && (file->flags & O_ACCMODE) != O_RDONLY && !is_whole) return -EPERM;
  const int fd = open(BEHIND(path), file->flags, mode);
  file->fh = fd;
  return fd < 0 ? -errno : 0;
}

static int on_open(const char* path, struct fuse_file_info* file) { return on_create(path, 0, file); }

static int on_read(const char* path, char* out, size_t size, off_t at, struct fuse_file_info* file) {
  while (access(BEHIND(".hangs"), F_OK) == 0) usleep(10000);
  return access(BEHIND(".fails"), F_OK) == 0 ? -EIO : result(pread(file->fh, out, size, at));
}

static int on_write(const char* path, const char* bytes, size_t size, off_t at, struct fuse_file_info* file) {
  if (lacks("rewrite") && at != lseek(file->fh, 0, SEEK_END)) return -EINVAL;
  return result(pwrite(file->fh, bytes, size, at));
}

static int on_fsync(const char* path, int only_data, struct fuse_file_info* file) {
  return lacks("fsync") ? -EOPNOTSUPP : 0;
}

static int on_link(const char* from, const char* to) {
  if (lacks("manners")) return -EIO;
  return lacks("link") ? -ENOSYS : result(link(BEHIND(from), BEHIND(to)));
}

static int on_rename(const char* from, const char* to, unsigned flags) {
  return lacks("rename") ? -ENOSYS : flags ? -EINVAL : result(rename(BEHIND(from), BEHIND(to)));
}

static int on_release(const char* path, struct fuse_file_info* file) { return close(file->fh); }
static int on_mkdir(const char* path, mode_t mode) { return result(mkdir(BEHIND(path), mode)); }
static int on_rmdir(const char* path) { return result(rmdir(BEHIND(path))); }
static int on_unlink(const char* path) { return result(unlink(BEHIND(path))); }

int main(int count, char** arguments) {
  const struct fuse_operations operations = {
      .init = on_init,         .getattr = on_getattr,    .opendir = on_opendir,
      .readdir = on_readdir,   .releasedir = on_release, .create = on_create,
      .open = on_open,         .read = on_read,          .write = on_write,
      .fsync = on_fsync,       .link = on_link,          .rename = on_rename,
      .release = on_release,   .mkdir = on_mkdir,        .rmdir = on_rmdir,
      .unlink = on_unlink};
  return fuse_main(count, arguments, &operations, NULL);
}
