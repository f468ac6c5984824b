// How many rows each shard of a stream's tokens makes. Immutable and thread-safe.
//
// The counts come from the index or from a CountTable. The shards that neither has are measured
// when the stream is opened, unless that would download much.
#pragma once

#include "reader/pack/token_column.h"

namespace mdsio {

/// The documents of one shard of tokens, or some neighbouring ones of them.
struct PackedShard {
  std::uint64_t first_document = 0;  ///< In the stream.
  std::uint64_t tokens = 0;          ///< In its rows, with separators and without padding.
  std::uint32_t shard = 0, documents = 0, rows = 0;
};

/// What a table stores of documents with these `lengths`.
ShardCount count_documents(const Pack& pack, std::span<const std::uint32_t> lengths);

class PackedStream {
 public:
  /// `is_read_whole` says whether offsets cost a whole shard. Throws InvalidArgument, which gives
  /// the command, if too much is uncounted. `options` are those for reading the stream.
  PackedStream(TokenColumn column, ReadOptions options, const std::string& view_name,
               const std::function<bool()>& is_read_whole);

  const Pack& pack() const { return column_.pack(); }
  /// Those of the documents from `first` up to `end`, on their own. This reads the lengths of a
  /// shard that is cut.
  std::vector<PackedShard> shards(std::uint64_t first, std::uint64_t end) const;
  /// Reads the lengths. `reader` has this stream as its number `stream`. Throws CorruptData if they
  /// contradict the counts.
  order::ShardRows rows(const PackedShard& shard, const SampleReader& reader,
                        std::uint32_t stream) const;

 private:
  void check_cost(std::span<const std::uint32_t> uncounted,
                  const std::function<bool()>& is_read_whole) const;
  void measure(std::span<const std::uint32_t> uncounted);
  void set_count(PackedShard& shard, const ShardCount& count) const;
  std::vector<std::uint32_t> lengths(const PackedShard& shard, const SampleReader& reader,
                                     std::uint32_t stream) const;
  SampleReader new_reader() const { return {{column_.source()}, options_}; }

  TokenColumn column_;
  ReadOptions options_;
  std::string command_;
  std::vector<PackedShard> shards_;
  std::unordered_map<std::uint32_t, std::string> scanned_;  // The lengths that took a scan.
};

}  // namespace mdsio
