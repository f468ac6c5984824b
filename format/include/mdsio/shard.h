// A shard as index.json describes it. Plain values.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <mdsio/schema.h>

namespace mdsio {

/// The format's offsets have 32 bits.
inline constexpr std::uint64_t kMaxShardBytes = 0xFFFFFFFF;

/// The settings that a shard was written with. Neighbouring shards share one.
struct ShardConfig {
  Schema schema;
  std::string compression;          ///< "zstd", "zstd:7" and so on; empty for none.
  std::vector<std::string> hashes;  ///< Sorted.
  std::optional<std::uint64_t> size_limit;

  bool operator==(const ShardConfig&) const = default;
};

/// A file's hashes, packed into one string because an index can hold a million of them.
class Digests {
 public:
  void add(std::string_view algorithm, std::string_view hex);
  std::optional<std::string_view> find(std::string_view algorithm) const;
  /// Pairs of algorithm and hex digits, in the order added.
  std::vector<std::pair<std::string_view, std::string_view>> list() const;
  bool empty() const { return packed_.empty(); }
  bool operator==(const Digests&) const = default;

 private:
  std::string packed_;
};

/// One file of a shard.
struct FileRecord {
  std::string basename;  ///< Relative to the index; may hold "/".
  std::uint64_t bytes = 0;
  Digests hashes;

  bool operator==(const FileRecord&) const = default;
};

/// One shard. `raw` describes it uncompressed, and `zip` compressed.
struct ShardEntry {
  std::shared_ptr<const ShardConfig> config;
  std::uint64_t samples = 0;
  FileRecord raw;
  std::optional<FileRecord> zip;
  /// The sum of the samples' lengths, if the writer found that all columns of varying size may be
  /// 1-D arrays of one length. It is stored beside the entry, and is no part of its identity.
  std::optional<std::uint64_t> elements{};
  /// The writer's `piece_size`, unless that was the default. It is stored likewise.
  std::optional<std::uint64_t> piece_size{};

  /// The file that is stored: the compressed one where there is one.
  const FileRecord& file() const { return zip ? *zip : raw; }

  bool operator==(const ShardEntry& other) const {
    return samples == other.samples && raw == other.raw && zip == other.zip &&
           *config == *other.config;
  }
};

}  // namespace mdsio
