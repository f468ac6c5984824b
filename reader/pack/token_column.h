// The shards that hold a stream's tokens, which are its own or those of a group of added columns,
// and the lengths of their documents. A document is a sample that the stream's view, if any, keeps.
//
// Lengths come from the first of these that applies: the column's fixed shape, the lengths that
// `mds count-tokens` stored, the shard's offsets, or a scan of the whole shard. Thread-safe.
#pragma once

#include <unordered_map>

#include "format/array_lengths.h"
#include "reader/pack/count_table.h"
#include "reader/pack/pack_options.h"
#include "reader/sample_reader.h"
#include "reader/shard/open_view.h"

namespace mdsio {

class TokenColumn {
 public:
  /// Of the first `samples` of `source`. `view` is null, or has the id `view_id`. Throws
  /// InvalidArgument if a shard lacks a column of `pack`, or has one that cannot be packed.
  TokenColumn(Pack pack, StreamShards source, std::uint64_t samples,
              std::shared_ptr<const OpenView> view, std::string view_id);

  const Pack& pack() const { return pack_; }
  const StreamShards& source() const { return source_; }
  const std::string& view_id() const { return view_id_; }
  /// Those that hold any of the samples.
  std::uint32_t shards() const { return bounds_.size() - 1; }
  const ShardEntry& entry(std::uint32_t shard) const { return (*shards_)[shard]; }
  /// How many of the shard's samples are among them.
  std::uint32_t covered(std::uint32_t shard) const { return bounds_[shard + 1] - bounds_[shard]; }

  /// The name of the table for `pack`, with or without the view.
  std::string table_name(const Pack& pack, bool of_view) const;
  /// The table of all samples for concat, which alone holds lengths. It is empty, and was not
  /// looked for, if the writer has counted every shard.
  const CountTable& table() const { return table_; }
  /// The tokens of all the shard's samples, if that takes no read.
  std::optional<std::uint64_t> total(std::uint32_t shard) const;
  /// Whether the shard itself tells its lengths without a scan.
  bool tells_lengths(std::uint32_t shard) const;
  bool needs_scan(std::uint32_t shard) const { return !tells_lengths(shard) && !stored(shard); }

  /// Of all covered samples. `reader` has the source as its stream number `stream`.
  std::vector<std::uint32_t> sample_lengths(std::uint32_t shard, const SampleReader& reader,
                                            std::uint32_t stream) const;
  /// The same from the whole shard.
  std::vector<std::uint32_t> scan(std::uint32_t shard) const;
  /// Leaves those of the documents. Throws InvalidArgument for one that is too long for the pack.
  std::vector<std::uint32_t> documents(std::uint32_t shard,
                                       std::vector<std::uint32_t> lengths) const;

 private:
  /// What the shards of one config have in common.
  struct Form {
    DType dtype = DType::kUInt8;
    std::optional<std::uint64_t> fixed_length;
    std::optional<ArrayLengths> from_size;
    std::uint64_t config_size = 0;
  };

  void check_columns(std::uint64_t samples) const;
  Form find_form(const ShardConfig& config) const;
  const Form& form(std::uint32_t shard) const { return forms_.at(entry(shard).config.get()); }
  const ShardCount::Lengths* stored(std::uint32_t shard) const;
  Bitmap kept(std::uint32_t shard) const;

  Pack pack_;
  StreamShards source_;
  std::shared_ptr<const OpenView> view_;
  std::string view_id_;
  std::optional<std::size_t> group_;
  std::shared_ptr<const std::vector<ShardEntry>> shards_;
  std::vector<std::uint64_t> bounds_{0};
  std::vector<std::uint64_t> view_bounds_{0};  // Of the dataset's own shards, if there is a view.
  std::unordered_map<const ShardConfig*, Form> forms_;
  CountTable table_;
};

/// The elements of one sample's column, which stored_dtype() has accepted. Throws InvalidArgument
/// if they are no 1-D array, and CorruptData. `array` is only reused.
void decode_elements(const Column& column, DType dtype, Bytes bytes, Array& array);

}  // namespace mdsio
