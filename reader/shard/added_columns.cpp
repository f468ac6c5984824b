#include "reader/shard/added_columns.h"

#include <algorithm>

#include "index/column_groups.h"

namespace mdsio {

std::shared_ptr<const AddedColumns> AddedColumns::load(Store& store,
                                                       std::span<const ColumnGroup> groups,
                                                       std::span<const ShardEntry> own,
                                                       std::span<const std::string> columns) {
  if (groups.empty()) return nullptr;
  AddedColumns added;
  for (const ColumnGroup& group : groups) {
    std::vector<ShardEntry> shards = load_group(store, group);
    const Schema schema = shards.empty() ? Schema(group.columns) : shards.front().config->schema;
    added.columns_.insert(added.columns_.end(), schema.begin(), schema.end());
    std::uint64_t bytes = 0, samples = 0;
    for (const ShardEntry& shard : shards) {
      bytes += shard.raw.bytes;
      samples += shard.samples;
    }
    if (samples != 0) added.bytes_per_sample_ += static_cast<double>(bytes) / samples;
    added.groups_.push_back(
        {group.id, std::make_shared<const std::vector<ShardEntry>>(std::move(shards))});
  }
  added.reads_own_ = columns.empty() || std::ranges::any_of(columns, [&](const std::string& name) {
                       return std::ranges::count(added.columns_, name, &Column::name) == 0;
                     });
  for (const ShardEntry& shard : own) {
    auto& joined = added.joined_[shard.config.get()];
    if (!joined)
      joined = std::make_shared<const ShardConfig>(ShardConfig{added.extend(shard.config->schema)});
  }
  return std::make_shared<const AddedColumns>(std::move(added));
}

Schema AddedColumns::extend(const Schema& own) const {
  std::vector<Column> columns;
  if (reads_own_) columns.assign(own.begin(), own.end());
  columns.insert(columns.end(), columns_.begin(), columns_.end());
  return Schema(std::move(columns));
}

std::shared_ptr<const EvolvedColumns> AddedColumns::extend(
    std::shared_ptr<const EvolvedColumns> own) const {
  if (!own) return own;
  return std::make_shared<const EvolvedColumns>(EvolvedColumns{extend(own->schema), own->nullable});
}

char* join_sample(std::span<const SamplePart> parts, char* out) {
  for (const auto& [schema, bytes] : parts) {
    if (bytes.size() < schema->head_size()) throw CorruptData("the bytes end within the lengths");
    out = std::copy_n(bytes.data(), schema->head_size(), out);
  }
  for (const auto& [schema, bytes] : parts) {
    out = std::copy(bytes.begin() + schema->head_size(), bytes.end(), out);
  }
  return out;
}

}  // namespace mdsio
