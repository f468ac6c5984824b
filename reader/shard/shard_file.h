// The stored file of one shard, and how to read and check it. Thread-safe.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include <mdsio/shard.h>
#include <mdsio/store.h>

#include "format/codec.h"
#include "reader/shard/read_stats.h"

namespace mdsio {

struct ShardFile {
  std::shared_ptr<Store> store;
  ShardEntry entry;
  bool remote = false;
  std::string validate_hash;
  /// Learnt from the first reply, for all shards of the store.
  std::shared_ptr<std::atomic<bool>> ignores_ranges;
  std::shared_ptr<ReadStats> stats;

  std::string url() const { return store->url(entry.file().basename); }
  Codec::Kind codec() const;
  /// The hash to check `record` by: `validate_hash`, or the quickest. Empty if it has none.
  std::string hash_for(const FileRecord& record) const;

  /// Store::read(), counted.
  void read(Range range, const Store::ReadSink& sink) const;

  /// Throws CorruptData: "<url>: <cause>".
  [[noreturn]] void refuse(std::string_view cause) const;
  /// Refuses the file unless it has the index's size.
  void check_size(std::uint64_t size) const;
  /// Refuses an entry whose numbers cannot be those of a shard.
  void check_entry() const;
  /// Refuses the shard unless `hex` is the hash by `algorithm` that `record` gives.
  void check_hash(const FileRecord& record, std::string_view algorithm, std::string_view hex) const;

  /// Runs `work`, and adds the file's name to a CorruptData from it.
  template <class Work>
  auto naming(Work work) const {
    try {
      return work();
    } catch (const CorruptData& error) {
      refuse(error.what());
    }
  }
};

}  // namespace mdsio
