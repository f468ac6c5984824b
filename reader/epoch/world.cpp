#include "reader/epoch/world.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <numeric>

#include "base/text.h"
#include "reader/order/keyed.h"

namespace mdsio {
namespace {

std::optional<std::uint64_t> or_variable(std::optional<std::uint64_t> given, const char* name) {
  const char* value = std::getenv(name);
  if (given || value == nullptr || *value == '\0') return given;
  const std::string_view text = value;
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw InvalidArgument(cat("$", name, " is ", quote(text), ", but must be a whole number"));
  }
  return number;
}

struct LauncherVariables {
  Launcher launcher;
  const char *rank, *size;
  /// Only a variable that is the same on all nodes will do. Slurm's reads like "8(x3),4".
  const char* tasks_per_node = nullptr;
};
constexpr std::array<LauncherVariables, 5> kLaunchers = {{
    {Launcher::kSlurm, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE"},
    {Launcher::kSlurm, "SLURM_PROCID", "SLURM_NTASKS", "SLURM_TASKS_PER_NODE"},
    {Launcher::kMpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {Launcher::kMpi, "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
    {Launcher::kMpi, "PMI_RANK", "PMI_SIZE"},
}};

// 0 if the variable does not begin with a number.
std::uint64_t leading_number(const char* name) {
  const char* value = name != nullptr ? std::getenv(name) : nullptr;
  return value != nullptr ? std::strtoull(value, nullptr, 10) : 0;
}

const LauncherVariables* variables_of(Launcher launcher) {
  const auto* found = std::ranges::find_if(kLaunchers, [&](const LauncherVariables& each) {
    return each.launcher == launcher && std::getenv(each.rank) && leading_number(each.size) > 0;
  });
  return found != kLaunchers.end() ? found : nullptr;
}

World from_launcher(const DatasetOptions& options, Launcher launcher) {
  const LauncherVariables* variables = variables_of(launcher);
  if (variables == nullptr) {
    throw InvalidArgument(launcher == Launcher::kSlurm
                              ? "the rank is to come from Slurm, but $SLURM_PROCID or "
                                "$SLURM_NTASKS is not set; start the job with srun"
                              : "the rank is to come from MPI, but neither $OMPI_COMM_WORLD_RANK "
                                "nor $PMI_RANK is set; start the job with mpirun");
  }
  return {.rank = or_variable(options.rank, variables->rank),
          .size = options.world_size.value_or(leading_number(variables->size)),
          .ranks_per_node = options.ranks_per_node.value_or(
              std::max<std::uint64_t>(leading_number(variables->tasks_per_node), 1))};
}

World from_torchrun(const DatasetOptions& options) {
  World world;
  const std::optional<std::uint64_t> size = or_variable(options.world_size, "WORLD_SIZE");
  world.size = size.value_or(1);
  // world_size=1 alone takes a dataset out of the job that the environment describes.
  if (options.world_size != 1 || options.rank) {
    world.rank = or_variable(options.rank, "RANK");
  }
  if (!world.rank && world.size <= 1) world.rank = 0;
  world.ranks_per_node = or_variable(options.ranks_per_node, "LOCAL_WORLD_SIZE").value_or(1);
  // Under tensor parallelism the ranks are the data-parallel ones, and each has several processes.
  const std::uint64_t all = leading_number("WORLD_SIZE");
  if (world.size > 1 && all > world.size && all % world.size == 0) {
    const std::uint64_t replicas = all / world.size;
    if (!options.ranks_per_node)
      world.ranks_per_node = order::divide_up(world.ranks_per_node, replicas);
    world.processes_per_node =
        std::min(leading_number("LOCAL_WORLD_SIZE"), world.ranks_per_node * replicas);
  }
  for (const Launcher launcher : {Launcher::kMpi, Launcher::kSlurm}) {
    const LauncherVariables* variables = size ? nullptr : variables_of(launcher);
    if (variables != nullptr && leading_number(variables->size) > 1)
      world.unused_launcher = launcher;
  }
  return world;
}

}  // namespace

World World::detect(const DatasetOptions& options) {
  World world = options.launcher && !(options.rank && options.world_size)
                    ? from_launcher(options, *options.launcher)
                    : from_torchrun(options);
  if (world.rank >= world.size) {
    throw InvalidArgument(cat("the rank is ", *world.rank, ", but the world size is ", world.size,
                              "; set rank and world_size, or $RANK and $WORLD_SIZE"));
  }
  if (world.ranks_per_node == 0) throw InvalidArgument("ranks_per_node must be at least 1");
  world.ranks_per_node = std::min(world.ranks_per_node, world.size);
  world.processes_per_node = std::max(world.processes_per_node, world.ranks_per_node);
  return world;
}

std::optional<std::string> World::check_rank() const {
  if (unused_launcher) {
    const bool is_slurm = unused_launcher == Launcher::kSlurm;
    return cat(is_slurm ? "Slurm" : "MPI", " has started several tasks, and each reads every ",
               "sample. If they are one job, give the dataset rank=\"", is_slurm ? "slurm" : "mpi",
               "\" (in C++, `launcher`); if they are independent, world_size=1");
  }
  if (rank) return std::nullopt;
  const std::string problem =
      cat("the job has ", size, " ranks, but nothing says which one this process is. Set rank or ",
          "$RANK, or in Python initialise torch.distributed before iterating. To read everything ",
          "here, set world_size=1");
  if (or_variable(std::nullopt, "WORLD_SIZE") > 1) throw InvalidArgument(problem);
  return cat("reading the samples of rank 0: ", problem);
}

order::Layout World::layout(const DatasetOptions& options) const {
  const std::uint64_t replicas = options.replication;
  if (replicas == 0 || size % replicas != 0) {
    throw InvalidArgument(
        cat("replication is ", replicas, ", but must divide the world size of ", size));
  }
  if (options.batch_size == 0 || options.batch_size > order::kMaxGlobalBatch / size) {
    throw InvalidArgument(cat("batch_size is ", options.batch_size, ", but must be from 1 to ",
                              order::kMaxGlobalBatch / size));
  }
  // Nodes that share a set of replicas count as one.
  return {.ranks = size / replicas,
          .rank = rank.value_or(0) / replicas,
          .ranks_per_node = ranks_per_node / std::gcd(ranks_per_node, replicas),
          .batch_size = options.batch_size,
          .exact = options.exact};
}

}  // namespace mdsio
