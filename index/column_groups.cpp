#include "index/column_groups.h"

#include <algorithm>

#include "base/text.h"
#include "index/columns.h"
#include "index/index_json.h"
#include "index/names.h"
#include "index/revisions.h"
#include "store/access.h"

namespace mdsio {
namespace {

Columns own_columns(const Index& index) {
  if (has_evolved(index)) return dataset_columns(index);
  Columns columns;
  const ShardConfig* previous = nullptr;
  for (auto shard = index.shards.rbegin(); shard != index.shards.rend(); ++shard) {
    if (std::exchange(previous, shard->config.get()) == shard->config.get()) continue;
    columns.merge(shard->config->schema.to_columns());
  }
  return columns;
}

}  // namespace

std::vector<ShardEntry> load_group(Store& store, const ColumnGroup& group) {
  const auto subject = [&] {
    return cat(store.url(group.file), ": the list of the shards with the added column ",
               quote(group.columns.empty() ? "" : group.columns.begin()->first));
  };
  std::optional<Index> list = load_saved_index(store, group.file);
  if (!list) throw NotFound(subject() + " is missing");
  std::vector<ShardEntry>& shards = list->shards;
  std::size_t count = 0;
  std::uint64_t held = 0;
  bool has_its_columns = true;
  for (const ShardConfig* previous = nullptr; held < group.covered && count < shards.size();) {
    const ShardEntry& shard = shards[count++];
    held += shard.samples;
    if (std::exchange(previous, shard.config.get()) == shard.config.get()) continue;
    has_its_columns &= shard.config->schema.to_columns() == group.columns;
  }
  if (held < group.covered || !has_its_columns) {
    throw CorruptData(subject() + " contradicts the index");
  }
  shards.resize(count);
  return std::move(shards);
}

void store_group(Store& store, ColumnGroup& group, std::vector<ShardEntry> shards) {
  Index list{.shards = std::move(shards)};
  group.covered = list.samples();
  group.bytes = 0;
  for (const ShardEntry& shard : list.shards) group.bytes += shard.file().bytes;
  const std::string text = serialize_list(std::move(list));
  group.file =
      create_unique(store, [] { return hidden_name("columns", "list"); }, BytesPayload(text));
}

std::vector<ShardEntry> in_hidden_folder(std::vector<ShardEntry> shards) {
  const std::string prefix = cat(kHiddenFolder, '/');
  for (ShardEntry& shard : shards) {
    shard.raw.basename.insert(0, prefix);
    if (shard.zip) shard.zip->basename.insert(0, prefix);
  }
  return shards;
}

std::vector<ColumnGroup> groups_with(const IndexState& state,
                                     std::span<const std::string> columns) {
  std::vector<ColumnGroup> groups;
  for (const ColumnGroup& group : state.groups) {
    const auto is_in_it = [&](const std::string& name) { return group.columns.contains(name); };
    if (columns.empty() || std::ranges::any_of(columns, is_in_it)) groups.push_back(group);
  }
  return groups;
}

Columns all_columns(const Index& index) {
  Columns columns = own_columns(index);
  for (const ColumnGroup& group : index.state.groups) {
    columns.insert(group.columns.begin(), group.columns.end());
  }
  return columns;
}

void check_added_names(const Store& store, const Index& index) {
  if (index.state.groups.empty()) return;
  const Columns own = own_columns(index);
  for (const ColumnGroup& group : index.state.groups) {
    for (const auto& [name, encoding] : group.columns) {
      if (!own.contains(name)) continue;
      throw InvalidArgument(cat(store.url(), ": the column ", quote(name), " was added to the ",
                                "dataset, so new samples cannot bring it along. Append them ",
                                "without it, and then add the column again to fill it in"));
    }
  }
}

}  // namespace mdsio
