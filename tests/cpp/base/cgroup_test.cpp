// The limits of a job's control groups, in the layouts that systems really have.
#include "base/cgroup.h"

#include "tests/cpp/support/support.h"

namespace mdsio::test {
namespace {

CgroupLimits limits_with(const std::map<std::string, std::string>& files) {
  const TempFolder root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    write_file(root / name, text);
  }
  return read_cgroup_limits(root.path());
}

TEST(Cgroup, TheLowestLimitAboveASlurmStepCounts) {
  const CgroupLimits limits =
      limits_with({{"proc/self/cgroup", "0::/slurm/job_7/step_0\n"},
                   {"sys/fs/cgroup/slurm/memory.max", "9000\n"},
                   {"sys/fs/cgroup/slurm/job_7/memory.max", "4000\n"},
                   {"sys/fs/cgroup/slurm/job_7/cpu.max", "250000 100000\n"},
                   {"sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max\n"},
                   {"sys/fs/cgroup/slurm/job_7/step_0/cpu.max", "max 100000\n"},
                   {"sys/fs/cgroup/slurm/job_8/memory.max", "1\n"}});
  EXPECT_EQ(limits.memory, 4000);
  EXPECT_EQ(limits.cores, 3);
}

TEST(Cgroup, AContainerOfVersion1SeesItsGroupAtTheTop) {
  const CgroupLimits limits =
      limits_with({{"proc/self/cgroup", "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n"},
                   {"sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n"},
                   {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "400000\n"},
                   {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}});
  EXPECT_EQ(limits.memory, 5000);
  EXPECT_EQ(limits.cores, 4);
}

TEST(Cgroup, ThereMayBeNoLimit) {
  const CgroupLimits limits = limits_with({{"proc/self/cgroup", "1:cpu:/\n"},
                                           {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                                           {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}});
  EXPECT_FALSE(limits.memory || limits.cores);
}

}  // namespace
}  // namespace mdsio::test
