// Fetches a stored file into claimed Blocks: some of them by a range, or all by the whole file.
// Errors are those of ShardData.
#pragma once

#include "reader/shard/blocks.h"
#include "reader/shard/buffer_pool.h"

namespace mdsio {

/// Fetches neighbouring blocks with one request. Each is ready as soon as it has arrived.
/// False if a piece fails its check or the file ends early; the whole file may still be good.
bool fetch_range(const ShardFile& file, Blocks& blocks, Blocks::Claim& claim, BlockRange range,
                 BufferPool& buffers);

/// Fetches the whole file, and makes the missing blocks ready once it has passed its checks.
/// Needs the whole shard claimed. Returns whether all of the shard was found to match its hash.
bool fetch_whole(const ShardFile& file, Blocks& blocks, Blocks::Claim& claim);

/// Makes the first request, after which the blocks are known. It asks for the piece table of a
/// compressed file, or for the first block of another. If the store ignores the range and sends the
/// whole file, this does what fetch_whole() does.
bool fetch_first(const ShardFile& file, Blocks& blocks, Blocks::Claim& claim);

}  // namespace mdsio
