// Decides where the pieces of one reader go. docs/cache.md has the table.
#pragma once

#include <cstdint>
#include <memory>

#include "reader/cache/footprint.h"
#include "reader/cache/shard_cache.h"

namespace mdsio {

/// A plain value.
struct Placement {
  /// Throws InvalidArgument, naming the setting to change, if the window fits nowhere.
  /// `processes` is how many on this machine read the same shards.
  static Placement for_iteration(const ShardCache& cache, const Footprint& footprint,
                                 std::size_t processes, bool gathers);
  static Placement for_random_access(const ShardTable& table);

  /// Whether a piece is decompressed into this process's memory, rather than into the cache.
  bool in_memory(const ShardFile& file) const {
    return file.remote ? remote_in_memory : local_in_memory;
  }
  /// Whether the cache gets the compressed bytes of a download.
  bool keeps_stored(const ShardFile& file) const {
    return file.remote && file.entry.zip && (remote_in_memory || keeps_both);
  }
  /// Whether the cache gets a download at all. It helps to check the hash of an older shard.
  bool keeps_download(const ShardLayout& layout) const {
    return !bypasses_cache || !layout.pending_hash().empty();
  }
  /// Whether a piece stays open after its use.
  bool keeps_idle(const ShardTable& table, const ShardFile& file, const LoadedPiece& piece) const;
  /// Whether the blocks of a mapped shard's samples are checked as each is gathered, and not as it
  /// is found. It is then read from memory once and not twice. That pays only for samples of
  /// several blocks, since neighbours share the others.
  bool checks_late(const ShardTable& table, const ShardLayout& layout) const {
    const ShardEntry& entry = layout.file().entry;
    return gathers && layout.kind() == ShardLayout::Kind::kInPlace && layout.has_checksums() &&
           entry.raw.bytes >= kLargeSample * entry.samples && !table.has_added_columns();
  }

  static constexpr std::uint64_t kLargeSample = 32 << 10;

  bool is_iteration = false;
  /// Only gather_batch() reads the samples.
  bool gathers = false;
  std::size_t processes = 1;
  bool local_in_memory = false, remote_in_memory = false;
  /// The cache keeps compressed pieces for long, and decompressed ones only while they are shared.
  bool keeps_both = false;
  /// The downloads are too many for the page cache, and filling it costs more than the disk does.
  bool bypasses_page_cache = false;
  /// They would be evicted before any later use, so the disk need not limit the speed.
  bool bypasses_cache = false;
  std::optional<std::uint64_t> transient_limit;
  /// How many bytes of pieces an iteration may hold, and how many more may wait in the cache.
  std::uint64_t held_limit = 0, spare_cache = 0;
  std::shared_ptr<void> reservation;  ///< Of the MemoryBudget.
};

}  // namespace mdsio
