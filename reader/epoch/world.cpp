#include "reader/epoch/world.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <numeric>

#include "base/text.h"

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

}  // namespace

World World::detect(const DatasetOptions& options) {
  World world;
  world.size = or_variable(options.world_size, "WORLD_SIZE").value_or(1);
  // world_size=1 alone takes a dataset out of the job that the environment describes.
  if (options.world_size != 1 || options.rank) {
    world.rank = or_variable(options.rank, "RANK");
  }
  if (!world.rank && world.size <= 1) world.rank = 0;
  world.ranks_per_node = or_variable(options.ranks_per_node, "LOCAL_WORLD_SIZE").value_or(1);
  if (world.rank >= world.size) {
    throw InvalidArgument(cat("the rank is ", *world.rank, ", but the world size is ", world.size,
                              "; set rank and world_size, or $RANK and $WORLD_SIZE"));
  }
  if (world.ranks_per_node == 0) throw InvalidArgument("ranks_per_node must be at least 1");
  world.ranks_per_node = std::min(world.ranks_per_node, world.size);
  return world;
}

std::optional<std::string> World::check_rank() const {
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
