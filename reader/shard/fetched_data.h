// The data of a shard that has to be downloaded or decompressed. It arrives block by block.
#pragma once

#include "reader/cache/cache_file.h"
#include "reader/shard/buffer_pool.h"
#include "reader/shard/shard_data.h"

namespace mdsio {

/// The blocks go into `memory`, which has the shard's decompressed size, or else into `cached`.
std::shared_ptr<ShardData> fetch_on_demand(ShardFile file, std::shared_ptr<Buffer> memory,
                                           std::optional<CacheFile> cached,
                                           std::shared_ptr<BufferPool> buffers);

}  // namespace mdsio
