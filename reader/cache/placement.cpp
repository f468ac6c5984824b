#include "reader/cache/placement.h"

#include <algorithm>

#include "base/text.h"
#include "reader/cache/memory_budget.h"

namespace mdsio {

Placement Placement::for_iteration(const ShardCache& cache, const Footprint& footprint,
                                   std::size_t processes, bool gathers) {
  const ShardTable& table = cache.table();
  const bool is_remote = std::ranges::any_of(table.streams(), &ShardTable::Stream::remote);
  const std::uint64_t memory = table.memory_limit() / processes;
  Placement placement{.is_iteration = true, .gathers = gathers, .processes = processes};
  const auto try_memory = [&](std::uint64_t bytes) {
    placement.reservation = MemoryBudget::get().reserve(bytes, memory);
    placement.local_in_memory = placement.remote_in_memory = placement.reservation != nullptr;
    placement.held_limit = bytes;
    return placement.reservation != nullptr;
  };
  const bool fits_memory =
      (processes == 1 || footprint.wanted == 0) && try_memory(footprint.wanted);
  if (fits_memory && !is_remote) return placement;

  const std::uint64_t limit = table.cache().limit();
  placement.spare_cache = limit - std::min(limit, footprint.wanted);
  placement.bypasses_page_cache = fits_memory && footprint.total > table.memory_limit();
  // In a cache of this share of the epoch, the next one would find a few per cent of its pieces.
  constexpr std::uint64_t kUselessShare = 8;
  // One that has no room at all is tried anyway, for the warning that says why.
  placement.bypasses_cache = fits_memory && limit > 0 && footprint.total / kUselessShare > limit;
  if (placement.bypasses_cache) placement.spare_cache = 0;
  if (fits_memory) return placement;
  if (footprint.least <= limit) {
    placement.held_limit = std::min(footprint.wanted, limit);
    // The pieces in use are of several moments, since the processes are not quite in step.
    placement.spare_cache -= std::min(placement.spare_cache, footprint.wanted);
    // Transient files are removed young, often before they have reached the disk.
    placement.transient_limit =
        std::max(2 * footprint.wanted, std::min(limit / 4, table.memory_limit() / 2));
    placement.keeps_both = footprint.total > limit && limit >= 2 * *placement.transient_limit;
    return placement;
  }
  if (try_memory(footprint.wanted) || try_memory(footprint.least)) {
    if (processes > 1 && is_remote) {
      cache.warn_of_cache(cat("it has room for ", format_size(limit), ", but the samples in use ",
                              "take ", format_size(footprint.least), ", so each process downloads ",
                              "its own. Raise cache_limit or lower ", footprint.setting));
    }
    return placement;
  }
  throw InvalidArgument(cat("the samples in use at one time take ", format_size(footprint.least),
                            ", but this machine has room for only ", format_size(limit),
                            " in its cache or ", format_size(memory),
                            " in a process's memory. Raise cache_limit or give the cache a ",
                            "larger disk, or lower ", footprint.setting,
                            ". An epoch that is resumed keeps the setting of its checkpoint"));
}

// Other processes are likely to read the same shards, so only a small dataset is kept private.
Placement Placement::for_random_access(const ShardTable& table) {
  return {.local_in_memory =
              table.local_decoded_bytes() <= std::min(kIdleBytes, table.memory_limit())};
}

// An iteration holds its own pieces. A small local dataset stays open anyway, for the next epoch.
bool Placement::keeps_idle(const ShardTable& table, const ShardFile& file,
                           const LoadedPiece& piece) const {
  if (!is_iteration) return true;
  if (file.remote || piece.home == LoadedPiece::Home::kCache) return false;
  return (file.entry.zip ? table.local_decoded_bytes() : table.mapped_bytes()) <= kIdleBytes;
}

}  // namespace mdsio
