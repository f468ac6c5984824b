#include <algorithm>
#include <set>

#include <mdsio/gc.h>
#include <mdsio/info.h>

#include "index/columns.h"
#include "index/names.h"
#include "index/snapshot.h"

namespace mdsio {
namespace {

std::optional<std::uint64_t> reclaimable(const Location& dataset, const StorageOptions& options) {
  try {
    return collect_garbage(dataset, {.older_than = {}, .dry_run = true, .storage = options}).bytes;
  } catch (const Interrupted&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

DatasetInfo dataset_info(const Location& dataset, const StorageOptions& options) {
  const auto store = dataset.open(options);
  Index index = load_existing(*store).index;
  DatasetInfo info{.url = store->url(), .samples = index.samples(), .shards = index.shards.size()};
  if (!index.shards.empty()) {
    info.config = *index.shards.back().config;
    info.evolved = has_evolved(index);
    if (info.evolved) info.config.schema = Schema(dataset_columns(index));
    info.smallest_shard = kMaxShardBytes;
  }
  std::set<std::string_view> folders;
  std::set<const ShardConfig*> configs;
  for (const ShardEntry& shard : index.shards) {
    info.bytes += shard.file().bytes;
    info.raw_bytes += shard.raw.bytes;
    info.smallest_shard = std::min(info.smallest_shard, shard.raw.bytes);
    info.largest_shard = std::max(info.largest_shard, shard.raw.bytes);
    if (shard.piece_size) ++info.piece_sizes[*shard.piece_size];
    ++info.codecs[shard.config->compression];
    folders.insert(folder_of(shard.raw.basename));
    if (configs.insert(shard.config.get()).second) {
      info.mixed_columns |= shard.config->schema != info.config.schema;
    }
  }
  info.parts = folders.size() - folders.count("");
  info.report = index.report();
  info.state = std::move(index.state);
  info.reclaimable_bytes = reclaimable(dataset, options);
  return info;
}

}  // namespace mdsio
