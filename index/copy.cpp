#include "index/copy.h"

#include "base/executor.h"
#include "base/text.h"
#include "format/hash.h"
#include "index/checksums_file.h"
#include "index/columns.h"
#include "index/commit.h"
#include "index/names.h"
#include "index/needed_files.h"
#include "index/report.h"
#include "store/scratch.h"

namespace mdsio {
namespace {

constexpr std::size_t kCopyThreads = 4;

struct Download {
  Scratch file;
  std::optional<BlockChecksums> checksums;  // If the copy is to have them.
};

// The checksums are computed again, so that the copy of an older shard gets them too. Where the
// source has some, the result must equal them.
Download download(Store& store, const ShardEntry& shard) {
  const FileRecord& record = shard.file();
  const bool needs_checksums = needs_block_checksums(shard);
  const auto stored = needs_checksums ? load_block_checksums(store, shard) : std::nullopt;
  Download result;
  MultiHasher hasher(known_hashes(record.hashes));
  BlockChecksumsBuilder blocks(stored ? stored->block_size : kChecksumBlockSize);
  store.read(record.basename, {}, [&](std::uint64_t /*offset*/, Bytes bytes) {
    hasher.update(bytes);
    if (needs_checksums) blocks.update(bytes);
    result.file.append(bytes);
  });
  BlockChecksums actual = blocks.finish();
  try {
    if (result.file.size() != record.bytes)
      throw CorruptData("its size is not what the index says");
    hasher.check(record.hashes);
    if (stored) stored->check(actual);
  } catch (const CorruptData& error) {
    throw CorruptData(cat(store.url(record.basename), ": the shard is damaged: ", error.what()));
  }
  if (needs_checksums) result.checksums = std::move(actual);
  return result;
}

std::string hash_of(Store& store, const std::string& key) {
  const auto hasher = Hasher::create("xxh3_128");
  store.read(key, {}, [&](std::uint64_t /*offset*/, Bytes bytes) { hasher->update(bytes); });
  return hasher->hex();
}

bool is_copy(Store& source, const ShardEntry& shard, Store& target, const ShardEntry& copy) {
  const FileRecord& a = shard.file();
  const FileRecord& b = copy.file();
  return *shard.config == *copy.config && a.bytes == b.bytes && a.hashes == b.hashes &&
         (!a.hashes.empty() || hash_of(source, a.basename) == hash_of(target, b.basename));
}

ShardEntry copy_shard(Store& source, ShardEntry shard, Store& target, std::size_t number) {
  const auto [data, checksums] = download(source, shard);
  do {
    name_shard(shard, number, true);
  } while (!target.create(shard.file().basename, data));
  if (checksums) put_checksums_file(target, shard, serialize_block_checksums(*checksums, shard));
  return shard;
}

}  // namespace

void copy_dataset(Store& source, Store& target) {
  const Index original = load_existing(source).index;
  std::vector<ShardEntry> shards = original.shards;
  IndexSnapshot snapshot = load_snapshot(target);
  const Index before = snapshot.index;
  parallel_for(shards.size(), kCopyThreads, [&](std::size_t i) {
    const bool have =
        i < before.shards.size() && is_copy(source, shards[i], target, before.shards[i]);
    shards[i] = have ? before.shards[i] : copy_shard(source, shards[i], target, i);
  });
  commit(target, snapshot, "copy", [&](IndexEdit& edit) {
    if (edit.index.state.revision != before.state.revision + 1) {
      throw Conflict(cat(target.url(), ": it changed during the copy. Run the merge again"));
    }
    const bool report_changed = copy_report(source, original.report(), target, edit);
    mark_evolved(edit.index, has_evolved(original));
    if (edit.existed && shards == before.shards) {
      return report_changed || has_evolved(before) != has_evolved(original);
    }
    for (std::size_t i = 0; i < before.shards.size(); ++i) {
      if (i < shards.size() && shards[i] == before.shards[i]) continue;
      edit.retire(before.shards[i].file().basename);
      edit.new_lineage = true;
    }
    if (edit.new_lineage) refuse_views_and_groups(target, edit.index, "copy");
    edit.index.shards = shards;
    return true;
  });
}

}  // namespace mdsio
