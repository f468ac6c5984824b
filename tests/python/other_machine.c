// Loaded with LD_PRELOAD, this makes a process see the local disk as one host of a cluster would.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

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
