// Loaded with LD_PRELOAD, this makes a process see the local disk as one host of a cluster would.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

// With LACKS, the file system has no unnamed files, no RENAME_NOREPLACE, and none of the calls that
// the variable names.
static int lacks(const char* call) { return getenv("LACKS") && strstr(getenv("LACKS"), call); }

static int fail_with(int error) {
  errno = error;
  return -1;
}

// A lock that no other host sees. Tests of ROOM keep the real one: their ranks meet in PyTorch's
// FileStore, which is corrupted without it.
int flock(int fd, int operation) {
  if (getenv("ROOM")) return syscall(SYS_flock, fd, operation);
  return lacks("flock") ? fail_with(ENOSYS) : 0;
}

int uname(struct utsname* system) {
  const int result = REAL(uname)(system);
  if (getenv("HOST_NAME")) strcpy(system->nodename, getenv("HOST_NAME"));
  return result;
}

// With SIGNAL_IN_COMMIT, the process gets that signal once, just before it publishes an index.
int rename(const char* from, const char* to) {
  static int is_sent;
  const char* signal = getenv("SIGNAL_IN_COMMIT");
  if (signal && strcmp(basename(to), "index.json") == 0 && !is_sent++) raise(atoi(signal));
  return lacks("rename") ? fail_with(ENOSYS) : REAL(rename)(from, to);
}

// With ROOM, the machine has so many bytes of memory, and as many free on every disk.
long sysconf(int name) {
  if (name != _SC_PHYS_PAGES || !getenv("ROOM")) return REAL(sysconf)(name);
  return atol(getenv("ROOM")) / REAL(sysconf)(_SC_PAGESIZE);
}

int statvfs(const char* path, struct statvfs* disk) {
  const int result = REAL(statvfs)(path, disk);
  if (result == 0 && getenv("ROOM")) disk->f_bavail = atol(getenv("ROOM")) / disk->f_frsize;
  return result;
}

// With BUCKET_MOUNT, every folder is on FUSE and has no hard links.
int statfs(const char* path, struct statfs* mount) {
  const int result = REAL(statfs)(path, mount);
  if (getenv("BUCKET_MOUNT")) mount->f_type = 0x65735546;  // FUSE.
  return result;
}

int link(const char* from, const char* to) {
  return getenv("BUCKET_MOUNT") || lacks("link") ? fail_with(ENOSYS) : REAL(link)(from, to);
}

int renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) {
  if (getenv("LACKS")) return fail_with(EINVAL);
  return REAL(renameat2)(from_folder, from, to_folder, to, flags);
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  if (getenv("LACKS") && (flags & O_TMPFILE) == O_TMPFILE) return fail_with(EOPNOTSUPP);
  return REAL(open)(path, flags, mode);
}

int fsync(int fd) { return lacks("fsync") ? fail_with(EINVAL) : REAL(fsync)(fd); }

static int is_in_cache(int fd) {
  char name[32], path[4096] = {};
  snprintf(name, sizeof name, "/proc/self/fd/%d", fd);
  return readlink(name, path, sizeof path - 1) > 0 && strstr(path, "mdsio-cache");
}

void* mmap(void* at, size_t size, int access, int flags, int fd, off_t offset) {
  if (fd >= 0 && access == PROT_READ && lacks("mmap") && !is_in_cache(fd)) {
    return (void*)(long)fail_with(ENODEV);
  }
  return (void*)syscall(SYS_mmap, at, size, access, flags, fd, offset);
}

// With THREADS, the process can have only so many.
int pthread_create(pthread_t* thread, const pthread_attr_t* how, void* (*work)(void*), void* data) {
  struct stat tasks;
  const char* limit = getenv("THREADS");
  if (limit && stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink - 2 >= atoi(limit)) return EAGAIN;
  return REAL(pthread_create)(thread, how, work, data);
}
