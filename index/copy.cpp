#include "index/copy.h"

#include "base/executor.h"
#include "base/text.h"
#include "format/hash.h"
#include "index/commit.h"
#include "index/names.h"
#include "index/report.h"
#include "store/scratch.h"

namespace mdsio {
namespace {

constexpr std::size_t kCopyThreads = 4;

Scratch download(Store& store, const FileRecord& record) {
  Scratch file;
  MultiHasher hasher(known_hashes(record.hashes));
  store.read(record.basename, {}, [&](std::uint64_t /*offset*/, Bytes bytes) {
    hasher.update(bytes);
    file.append(bytes);
  });
  try {
    if (file.size() != record.bytes) throw CorruptData("its size is not what the index says");
    hasher.check(record.hashes);
  } catch (const CorruptData& error) {
    throw CorruptData(cat(store.url(record.basename), ": the shard is damaged: ", error.what()));
  }
  return file;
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
  const Scratch data = download(source, shard.file());
  do {
    name_shard(shard, number, true);
  } while (!target.create(shard.file().basename, data));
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
    if (edit.existed && shards == before.shards) return report_changed;
    for (std::size_t i = 0; i < before.shards.size(); ++i) {
      if (i < shards.size() && shards[i] == before.shards[i]) continue;
      edit.retire(before.shards[i].file().basename);
      edit.new_lineage = true;
    }
    edit.index.shards = shards;
    return true;
  });
}

}  // namespace mdsio
