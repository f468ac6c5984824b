// Loads the pieces of an open shard, each from the first of these that has it:
//
// 1. the cache, decompressed;
// 2. the cache, compressed, or the shard's local file;
// 3. the store. Neighbouring pieces share a request.
//
// Thread-safe. Errors go to the shard's state.
#pragma once

#include <span>

#include "reader/cache/fetcher.h"

namespace mdsio {

struct WantedPiece {
  std::uint32_t number = 0;
  /// Null if it is only wanted in the cache.
  std::shared_ptr<LoadedPiece> piece;

  bool is_ready() const { return piece && piece->is_ready(); }
};

/// Pieces that are not wanted yet, but that a request for the one before them may take along.
struct Sequel {
  std::uint32_t end = 0;    ///< The number of the first piece that it may not.
  std::uint64_t bytes = 0;  ///< At most so many stored bytes.
};

/// Starts loading those of `wanted` that are not ready. Returns whether each is ready, under way,
/// or, if it is only wanted ahead in a shared cache, there already or another process's work.
bool load_pieces(Fetcher& fetcher, const ShardHandle& handle,
                 const std::shared_ptr<OpenShard>& open, std::span<const WantedPiece> wanted,
                 Urgency urgency, Sequel sequel = {});

/// Whether a piece is loaded or in the cache.
bool is_at_hand(const ShardCache& cache, const ShardHandle& handle, const OpenShard& open,
                std::uint32_t number);

/// Checks the downloaded bytes of a piece, and gives them to the cache and to whoever holds it.
void take_download(Fetcher& fetcher, const ShardHandle& handle, OpenShard& open,
                   std::uint32_t number, const PieceBuffer& stored,
                   const IndexWatch::Sighting& seen);

}  // namespace mdsio
