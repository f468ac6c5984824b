// The shards of all streams under one numbering, and where each stream's are read from. Each group
// of added columns is a further stream here, after those of the dataset. Immutable.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <vector>

#include "reader/cache/disk_cache.h"
#include "reader/sample_reader.h"

namespace mdsio {

class ShardTable {
 public:
  struct Stream : StreamShards {
    std::uint32_t number = 0;  ///< Of the dataset's stream that it belongs to.
    std::uint32_t first_shard = 0;
    /// With added columns: the streams that hold the parts of its samples.
    std::vector<std::uint32_t> parts;
    /// With added columns, and for a group: where each shard begins, in samples.
    std::vector<std::uint64_t> bounds;
    /// Whether shards are fetched into the cache, rather than read where they are.
    bool remote = false;
    std::filesystem::path cache;  ///< The folder of its cache files.
  };

  /// Throws InvalidArgument, as SampleReader says.
  ShardTable(std::vector<StreamShards> streams, ReadOptions options);

  /// Throws OutOfRange.
  std::uint32_t stream_number(std::uint32_t shard) const;
  const std::vector<Stream>& streams() const { return streams_; }
  const Stream& stream_of(std::uint32_t shard) const { return streams_[stream_number(shard)]; }
  const ShardEntry& operator[](std::uint32_t shard) const;
  /// "<url>: sample 7", for messages.
  std::string describe(const SampleRef& ref) const;

  bool has_added_columns() const { return has_added_columns_; }
  /// Appends where the parts of a sample are stored.
  void find_parts(const SampleRef& ref, std::vector<SampleRef>& parts) const;
  /// The same for ranges of samples.
  std::vector<ShardRange> find_parts(const std::vector<ShardRange>& ranges) const;
  /// The mean size of a shard's samples, with all their parts.
  std::uint64_t bytes_per_sample(std::uint32_t shard) const;

  const std::vector<std::string>& columns() const { return options_.columns; }
  const DiskCache& cache() const { return *cache_; }
  /// As the user gave it.
  std::optional<std::uint64_t> cache_limit() const { return options_.cache_limit; }
  std::chrono::seconds longest_stall() const { return options_.longest_stall; }
  std::uint64_t memory_limit() const { return *options_.memory_limit; }
  /// The uncompressed size of all compressed local shards.
  std::uint64_t local_decoded_bytes() const { return local_decoded_bytes_; }
  /// The size of all uncompressed local shards.
  std::uint64_t mapped_bytes() const { return mapped_bytes_; }
  /// A random string, new each time that a dataset is opened.
  const std::string& token() const { return token_; }
  std::chrono::system_clock::time_point opened_at() const { return opened_at_; }

 private:
  void add(StreamShards shards, std::uint32_t number);
  void add_groups(std::uint32_t number);

  ReadOptions options_;
  std::vector<Stream> streams_;
  std::uint64_t size_ = 0;
  bool has_added_columns_ = false;
  std::uint64_t local_decoded_bytes_ = 0, mapped_bytes_ = 0;
  std::optional<DiskCache> cache_;
  std::string token_;
  std::chrono::system_clock::time_point opened_at_ = std::chrono::system_clock::now();
};

}  // namespace mdsio
