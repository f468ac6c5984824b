// The limits that this process's control groups put on it, as Slurm, Kubernetes and systemd set
// them. Both versions of cgroups are read, up to the root. Thread-safe.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace mdsio {

struct CgroupLimits {
  std::optional<std::uint64_t> memory;  ///< In bytes.
  std::optional<std::uint64_t> cores;   ///< Rounded up.
};

/// `root` is the folder that holds proc and sys.
CgroupLimits read_cgroup_limits(const std::filesystem::path& root = "/");

/// The machine's memory, or this process's limit if that is less.
std::uint64_t usable_memory();

}  // namespace mdsio
