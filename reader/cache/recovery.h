// What happens when work on a shard fails. Thread-safe.
//
//   the server ignores ranges         the shard is opened anew, to be fetched whole
//   a piece fails its check           the same, once; the whole file decides whether it is damaged
//   a last shard is missing           its successor is opened, if an append has made one
//   anything else                     the error goes to those who are waiting for the shard
#pragma once

#include <exception>
#include <functional>
#include <memory>

#include "reader/cache/shard_cache.h"

namespace mdsio {

struct RangesIgnored : std::exception {};

/// Runs `job` for a shard, which was `open` as that, or not yet. Throws only what ends a wait.
void run_or_recover(ShardCache& cache, const ShardHandle& handle,
                    const std::shared_ptr<OpenShard>& open, const std::function<void()>& job);

void report_failure(ShardCache& cache, const ShardHandle& handle, std::exception_ptr error);

/// Has the next reader open the shard anew. Needs ShardCache::lock().
void close_shard(ShardState& state);

}  // namespace mdsio
