#include "index/checksums_file.h"

#include "base/text.h"

namespace mdsio {
namespace {

// One to find a leftover, one to create the file, and one to spare.
constexpr int kPutAttempts = 3;

// A bucket answers "access denied" for a missing key if the user may not list it.
template <class Request>
auto look_up(const Store& store, Request request) -> decltype(request()) {
  try {
    return request();
  } catch (const AccessDenied&) {
    if (store.local_path({})) throw;
    return std::nullopt;
  }
}

bool holds(Store& store, const ShardEntry& shard, Bytes file) {
  try {
    const auto existing = get_checksums_file(store, shard);
    return existing && existing->data.view() == file;
  } catch (const CorruptData&) {
    return false;
  }
}

}  // namespace

bool has_checksums_file(Store& store, const ShardEntry& shard) {
  return look_up(store, [&] { return store.stat(block_checksums_name(shard)); }).has_value();
}

std::optional<Object> get_checksums_file(Store& store, const ShardEntry& shard) {
  // A file that a larger shard left is not damage, so the limit is that of the largest.
  const std::uint64_t limit = block_checksums_bound({.raw = {.bytes = kMaxShardBytes}});
  return look_up(store, [&] { return store.get(block_checksums_name(shard), limit); });
}

std::optional<BlockChecksums> load_block_checksums(Store& store, const ShardEntry& shard) {
  if (shard.zip) return std::nullopt;
  try {
    const auto file = get_checksums_file(store, shard);
    return file ? parse_block_checksums(file->data.view(), shard) : std::nullopt;
  } catch (const CorruptData& error) {
    throw CorruptData(cat(printable(store.url(block_checksums_name(shard))),
                          ": the file of checksums is damaged: ", error.what(),
                          ". Run `mds checksum ", shell_word(store.url()), "` to replace it"));
  }
}

void put_checksums_file(Store& store, const ShardEntry& shard, Bytes file) {
  const std::string key = block_checksums_name(shard);
  for (int attempt = 0; attempt < kPutAttempts; ++attempt) {
    if (store.create(key, BytesPayload(file))) return;
    // After a lost reply the file is our own.
    if (holds(store, shard, file)) return store.sync(key);
    store.remove(key);
  }
  throw StoreError(cat(store.url(key), ": the store refuses to create it"));
}

}  // namespace mdsio
