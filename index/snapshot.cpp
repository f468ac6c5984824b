#include "index/snapshot.h"

#include <algorithm>

#include "base/random.h"
#include "base/text.h"
#include "format/hash.h"
#include "index/index_json.h"
#include "index/raw_sizes.h"
#include "store/access.h"

namespace mdsio {
namespace {

constexpr std::size_t kLineageDigits = 16;

// Empty for a missing or short file. That error is reported later, when the shard is read.
std::string last_bytes(Store& store, const FileRecord& file) {
  const std::uint64_t length = std::min<std::uint64_t>(file.bytes, 4096);
  try {
    return std::string(read_range(store, file.basename, {file.bytes - length, length}).view());
  } catch (const NotFound&) {
    return {};
  } catch (const CorruptData&) {
    return {};
  }
}

// Without hashes, different datasets can have equal indexes, so some shard bytes are hashed too.
std::string derive_lineage(Store& store, const std::vector<ShardEntry>& shards) {
  std::string text = fingerprint(shards);
  if (std::ranges::any_of(shards,
                          [](const ShardEntry& shard) { return shard.raw.hashes.empty(); })) {
    text += last_bytes(store, shards.front().file());
    if (shards.size() > 1) text += last_bytes(store, shards.back().file());
  }
  return hash_hex("xxh3_128", text).substr(0, kLineageDigits);
}

}  // namespace

std::uint64_t Index::samples() const {
  std::uint64_t total = 0;
  for (const ShardEntry& shard : shards) total += shard.samples;
  return total;
}

std::string new_lineage() { return random_token(kLineageDigits); }

IndexSnapshot load_snapshot(Store& store) {
  auto object = store.get(kIndexName, kMaxIndexBytes);
  if (!object) return {};
  IndexSnapshot snapshot{
      parse_index(object->data, store.url(kIndexName)),
      std::move(object->version),
      {.size = object->data.size(), .tag = object->tag, .modified = object->modified}};
  Index& index = snapshot.index;
  if (index.state.lineage.empty()) index.state.lineage = derive_lineage(store, index.shards);
  snapshot.measured = measure_raw_sizes(store, index.shards);
  return snapshot;
}

IndexSnapshot load_existing(Store& store) {
  IndexSnapshot snapshot = load_snapshot(store);
  if (!snapshot.exists()) {
    throw NotFound(cat(store.url(), ": there is no dataset here: ", kIndexName, " is missing"));
  }
  return snapshot;
}

Index read_index(const Location& dataset, const StorageOptions& options) {
  return load_existing(*dataset.open(options)).index;
}

}  // namespace mdsio
