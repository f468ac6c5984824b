#include <algorithm>

#include <mdsio/checksum.h>

#include "base/text.h"
#include "index/checksums_file.h"
#include "index/snapshot.h"
#include "maintain/check_shards.h"
#include "reader/shard/scan.h"

namespace mdsio {
namespace {

enum class Found { kNothing, kUsable, kUseless };

// A file of a newer version is usable, though not by this release.
Found examine(Store& store, const ShardEntry& shard) {
  try {
    const auto file = get_checksums_file(store, shard);
    if (!file) return Found::kNothing;
    const Bytes bytes = file->data.view();
    const bool usable = is_newer_block_checksums(bytes) || parse_block_checksums(bytes, shard);
    return usable ? Found::kUsable : Found::kUseless;
  } catch (const CorruptData&) {
    return Found::kUseless;
  }
}

ShardOutcome add_to(const ShardFile& file) {
  Store& store = *file.store;
  const ShardEntry& shard = file.entry;
  if (shard.zip || examine(store, shard) == Found::kUsable) return {};
  const std::string tag = file.stat().tag;
  BlockChecksumsBuilder blocks;
  verify_shard(file, [&](Bytes raw) { blocks.update(raw); });
  // While the shard was read, another run may have done this work, or gc may have removed it.
  const Found found = examine(store, shard);
  if (found == Found::kUsable) return {};
  if (file.stat().tag != tag) {
    throw Conflict(cat(printable(file.url()), ": the shard was written anew while it was read. ",
                       "Run the command again"));
  }
  const std::string key = block_checksums_name(shard);
  if (found == Found::kUseless) store.remove(key);
  // If the name is taken now, that is by another run, or by this one before a lost reply.
  const std::string bytes = serialize_block_checksums(blocks.finish(), shard);
  if (!store.create(key, BytesPayload(bytes))) store.sync(key);
  return {.added_checksums = true};
}

}  // namespace

ChecksumResult add_checksums(const Location& dataset, const ChecksumOptions& options) {
  const auto store = dataset.open(options.storage);
  Index index = load_existing(*store).index;
  // Runs that race write the same bytes, so the store need not honour conditions.
  store->check_writable(true);
  const auto outcomes = check_shards(*store, index, add_to, options.on_progress);
  return {.revision = index.state.revision,
          .shards = index.shards.size(),
          .added = static_cast<std::uint64_t>(
              std::ranges::count(outcomes, true, &ShardOutcome::added_checksums)),
          .bad = bad_shards(index, outcomes)};
}

}  // namespace mdsio
