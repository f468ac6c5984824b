#include "base/cgroup.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "base/platform.h"
#include "base/text.h"

namespace mdsio {
namespace {

namespace fs = std::filesystem;

// "max" and -1 stand for no limit, and fail these reads or tests.
void read_group(const fs::path& group, CgroupLimits& limits) {
  const auto lower = [](std::optional<std::uint64_t>& limit, std::uint64_t value) {
    limit = std::min(limit.value_or(value), value);
  };
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    if (std::uint64_t bytes = 0; std::ifstream(group / name) >> bytes) lower(limits.memory, bytes);
  }
  std::int64_t quota = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0) lower(limits.cores, (quota + period - 1) / period);
}

}  // namespace

CgroupLimits read_cgroup_limits(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream groups(root / "proc/self/cgroup");
  // A line is "number:controllers:path". Version 2 names no controllers.
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    const std::string list = cat(',', controllers, ',');
    if (list != ",," && list.find(",memory,") == std::string::npos &&
        list.find(",cpu,") == std::string::npos) {
      continue;
    }
    // A container may see its own group at the top, and none of the folders in the path.
    fs::path group = root / "sys/fs/cgroup" / controllers;
    read_group(group, limits);
    for (const fs::path& part : fs::path(path).relative_path()) read_group(group /= part, limits);
  }
  return limits;
}

std::uint64_t usable_memory() {
  const auto bytes = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * page_size();
  return std::min(bytes, read_cgroup_limits().memory.value_or(bytes));
}

}  // namespace mdsio
