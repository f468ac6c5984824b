// From a stored file into claimed Blocks: some of them by a range, or all by the whole file.
// Faults are those of ShardData.
#pragma once

#include "reader/shard/blocks.h"
#include "reader/shard/buffer_pool.h"

namespace mdsio {

/// Fetches a run with one request. Each block is ready as soon as it has arrived.
/// False if a piece fails its check or the file ends early; the whole file may still be good.
bool fetch_run(const ShardFile& origin, Blocks& blocks, Blocks::Claim& claim, BlockRange run,
               BufferPool& buffers);

/// Fetches the whole file, and makes the missing blocks ready once it has passed its checks.
/// Needs the whole shard claimed. Returns whether all of the shard was found to match its hash.
bool fetch_whole(const ShardFile& origin, Blocks& blocks, Blocks::Claim& claim);

/// The first request, which cuts the shard: for the piece table of a compressed file, or the first
/// block of another. Where the store answers with the whole file, this is fetch_whole().
bool fetch_first(const ShardFile& origin, Blocks& blocks, Blocks::Claim& claim);

}  // namespace mdsio
