// Opens a shard: finds its file, its name in the cache, and its layout. Thread-safe.
#pragma once

#include "reader/cache/fetcher.h"

namespace mdsio {

/// The open shard, or null after starting what is missing. Errors go to the shard's state.
std::shared_ptr<OpenShard> open_shard(Fetcher& fetcher, const ShardHandle& handle, Urgency urgency);

}  // namespace mdsio
