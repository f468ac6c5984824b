// The data of a shard that has to be downloaded or decompressed. It arrives block by block.
#pragma once

#include "reader/cache/cache_file.h"
#include "reader/shard/buffer_pool.h"
#include "reader/shard/shard_data.h"

namespace mdsio {

/// `memory` has the shard's uncompressed size.
std::shared_ptr<ShardData> fetch_into_memory(ShardFile file, std::shared_ptr<Buffer> memory,
                                             std::shared_ptr<BufferPool> buffers);
std::shared_ptr<ShardData> fetch_into_cache(ShardFile file, CacheFile cached,
                                            std::shared_ptr<BufferPool> buffers);

}  // namespace mdsio
