// The columns of a dataset as a whole. They are those of its last shard, unless they have evolved.
#pragma once

#include <memory>
#include <span>

#include <mdsio/index.h>

#include "format/column_selection.h"

namespace mdsio {

/// Whether a write with `evolve` has changed the columns, so that shards may differ in theirs.
bool has_evolved(const Index& index);
void mark_evolved(Index& index, bool has_evolved = true);

/// After evolving: every column of any shard, each with the widen() of its encodings.
/// Empty if there is no shard.
Columns dataset_columns(const Index& index);

/// What readers show for these shards of an evolved dataset. Throws CorruptData, as
/// dataset_columns() does, if their columns do not go together.
std::shared_ptr<const EvolvedColumns> evolved_columns(std::span<const ShardEntry> shards);
/// The same for all shards. Null unless the dataset has evolved.
std::shared_ptr<const EvolvedColumns> evolved_columns(const Index& index);

/// Adds the columns of `schema` to `columns`, and widens those that both have. Throws
/// InvalidArgument that names a column for which no encoding will do.
void widen_columns(Columns& columns, const Schema& schema);
/// The same over all `shards`. The error also names the shard.
Columns widest_columns(std::span<const ShardEntry> shards);

/// Whether the names and encodings are the same, in any order.
bool have_same_columns(const Schema& a, const Schema& b);
/// Marks the index if its shards differ in their columns. Throws InvalidArgument, which names the
/// shard, if those do not go together.
void mark_if_evolved(const Store& store, Index& index);

}  // namespace mdsio
