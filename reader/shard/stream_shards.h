// Where the shards of one stream are. A plain value.
#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <mdsio/shard.h>
#include <mdsio/store.h>

namespace mdsio {

class AddedColumns;
struct EvolvedColumns;

struct StreamShards {
  std::shared_ptr<Store> store;
  /// All of the stream's shards from its first, empty ones included.
  std::shared_ptr<const std::vector<ShardEntry>> shards;
  /// Lets the reader find the successor of a last shard that an append replaced and gc removed.
  std::string lineage;
  /// The stream's `local` (with its split) where it also has a remote; else empty.
  /// A store that is a local folder is read in place unless this is set.
  std::filesystem::path cache_folder;
  /// A hash that every shard must have and match. Empty for the default checks.
  std::string validate_hash;
  /// The index as it was when `shards` were read from it.
  ObjectInfo index_file;
  /// The columns that every sample shows. Null unless the dataset has evolved.
  std::shared_ptr<const EvolvedColumns> evolved{};
  /// Null unless added columns are read.
  std::shared_ptr<const AddedColumns> added{};
  /// Learnt from the first reply.
  std::shared_ptr<std::atomic<bool>> ignores_ranges = std::make_shared<std::atomic<bool>>();
};

}  // namespace mdsio
