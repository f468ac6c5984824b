// The columns of a dataset as a whole. They are those of its last shard, unless they have evolved.
#pragma once

#include <mdsio/index.h>

namespace mdsio {

/// Whether a write with `evolve` has changed the columns, so that shards may differ in theirs.
bool has_evolved(const Index& index);
void mark_evolved(Index& index, bool has_evolved = true);

/// After evolving: every column of any shard, each with the widen() of its encodings.
/// Empty if there is no shard.
Columns dataset_columns(const Index& index);

}  // namespace mdsio
