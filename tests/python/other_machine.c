// Loaded with LD_PRELOAD, this makes a process see the local disk as one host of a cluster would.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

// A lock that no other host sees.
int flock(int fd, int operation) { return 0; }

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
  return REAL(rename)(from, to);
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
  if (getenv("BUCKET_MOUNT")) mount->f_type = FUSE_SUPER_MAGIC;
  return result;
}

int link(const char* from, const char* to) {
  if (!getenv("BUCKET_MOUNT")) return REAL(link)(from, to);
  errno = ENOSYS;
  return -1;
}
