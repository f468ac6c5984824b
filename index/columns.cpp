#include "index/columns.h"

#include <utility>

#include "base/text.h"
#include "format/widen.h"

namespace mdsio {
namespace {

// It is at the top level of index.json, which release 0.1.0 keeps when it commits.
constexpr const char* kEvolvedKey = "mdsio_evolved";

}  // namespace

bool has_evolved(const Index& index) { return index.other_keys.contains(kEvolvedKey); }

void mark_evolved(Index& index, bool has_evolved) {
  index.other_keys.erase(kEvolvedKey);
  if (has_evolved) index.other_keys[kEvolvedKey] = R"({"version": 1})";
}

Columns dataset_columns(const Index& index) {
  if (index.shards.empty()) return {};
  if (!has_evolved(index)) return index.shards.back().config->schema.to_columns();
  Columns columns;
  const Schema* previous = nullptr;
  for (const ShardEntry& shard : index.shards) {
    const Schema& schema = shard.config->schema;
    if (std::exchange(previous, &schema) == &schema) continue;
    for (const auto& [name, encoding] : schema.to_columns()) {
      std::string& known = columns.try_emplace(name, encoding).first->second;
      const auto wide = widen(known, encoding);
      if (!wide) {
        throw CorruptData(cat(shard.file().basename, ": column ", quote(name), " is ", encoding,
                              ", but ", known, " in an earlier shard"));
      }
      known = *wide;
    }
  }
  return columns;
}

}  // namespace mdsio
