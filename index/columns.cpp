#include "index/columns.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "format/widen.h"

namespace mdsio {
namespace {

// It is at the top level of index.json, which release 0.1.0 keeps when it commits.
constexpr const char* kEvolvedKey = "mdsio_evolved";

Columns stored_columns(std::span<const ShardEntry> shards) {
  try {
    return widest_columns(shards);
  } catch (const InvalidArgument& error) {
    throw CorruptData(error.what());
  }
}

}  // namespace

bool has_evolved(const Index& index) { return index.other_keys.contains(kEvolvedKey); }

void mark_evolved(Index& index, bool has_evolved) {
  index.other_keys.erase(kEvolvedKey);
  if (has_evolved) index.other_keys[kEvolvedKey] = R"({"version": 1})";
}

Columns dataset_columns(const Index& index) {
  if (index.shards.empty()) return {};
  if (!has_evolved(index)) return index.shards.back().config->schema.to_columns();
  return stored_columns(index.shards);
}

std::shared_ptr<const EvolvedColumns> evolved_columns(std::span<const ShardEntry> shards) {
  EvolvedColumns evolved{Schema(stored_columns(shards))};
  for (const Column& column : evolved.schema) {
    const ShardConfig* previous = nullptr;
    const auto lacks_it = [&](const ShardEntry& shard) {
      return shard.samples != 0 &&
             std::exchange(previous, shard.config.get()) != shard.config.get() &&
             !shard.config->schema.find(column.name);
    };
    if (std::ranges::any_of(shards, lacks_it)) evolved.nullable.push_back(column.name);
  }
  return std::make_shared<const EvolvedColumns>(std::move(evolved));
}

std::shared_ptr<const EvolvedColumns> evolved_columns(const Index& index) {
  return has_evolved(index) ? evolved_columns(index.shards) : nullptr;
}

void widen_columns(Columns& columns, const Schema& schema) {
  for (const auto& [name, encoding] : schema.to_columns()) {
    std::string& known = columns.try_emplace(name, encoding).first->second;
    const auto wide = widen(known, encoding);
    if (!wide) {
      throw InvalidArgument(cat("column ", quote(name), " is ", printable(encoding), ", but ",
                                printable(known),
                                " in an earlier shard, and no encoding holds both"));
    }
    known = *wide;
  }
}

Columns widest_columns(std::span<const ShardEntry> shards) {
  Columns columns;
  const Schema* previous = nullptr;
  for (const ShardEntry& shard : shards) {
    const Schema& schema = shard.config->schema;
    if (std::exchange(previous, &schema) == &schema) continue;
    try {
      widen_columns(columns, schema);
    } catch (const InvalidArgument& error) {
      throw InvalidArgument(cat(printable(shard.file().basename), ": ", error.what()));
    }
  }
  return columns;
}

bool have_same_columns(const Schema& a, const Schema& b) {
  return a == b || a.to_columns() == b.to_columns();
}

void mark_if_evolved(const Store& store, Index& index) {
  const auto differ = [](const ShardEntry& a, const ShardEntry& b) {
    return a.config != b.config && !have_same_columns(a.config->schema, b.config->schema);
  };
  if (std::ranges::adjacent_find(index.shards, differ) == index.shards.end()) return;
  try {
    widest_columns(index.shards);
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(cat(store.url(), ": ", error.what()));
  }
  mark_evolved(index);
}

}  // namespace mdsio
