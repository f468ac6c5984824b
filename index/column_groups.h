// The files of added columns. A group's shards are ordinary ones in the hidden folder, and its list
// has the form of an index.json. Sample i of a group belongs to sample i of the dataset.
#pragma once

#include <span>

#include <mdsio/index.h>

namespace mdsio {

/// The shards that hold the samples which `group` covers. Throws NotFound and CorruptData.
std::vector<ShardEntry> load_group(Store& store, const ColumnGroup& group);
/// Stores a list of `shards`, and makes them those of `group`.
void store_group(Store& store, ColumnGroup& group, std::vector<ShardEntry> shards);

/// For shards that were written to the hidden folder's own store: their names in the dataset.
std::vector<ShardEntry> in_hidden_folder(std::vector<ShardEntry> shards);

/// The groups that hold any of `columns`, or all if that is empty.
std::vector<ColumnGroup> groups_with(const IndexState& state, std::span<const std::string> columns);

/// The columns of all shards and all groups. Where shards differ in an encoding, the last counts.
Columns all_columns(const Index& index);

/// Throws InvalidArgument if a shard has a column that was also added.
void check_added_names(const Store& store, const Index& index);

}  // namespace mdsio
