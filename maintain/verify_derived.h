// The part of verify that looks past the dataset's own shards.
#pragma once

#include "maintain/check_shards.h"

namespace mdsio {

/// Runs `check` on the shards of added columns and on those that only tags hold, and reads the
/// tables of views. With `reads_bitmaps`, also those.
std::vector<BadShard> check_derived(Store& store, Index index, const ShardCheck& check,
                                    bool reads_bitmaps);

}  // namespace mdsio
