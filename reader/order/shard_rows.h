// Lays the documents of one shard out in packed rows. A pure function of their lengths, the shape
// and a key: checkpoints depend on every bit of it. Immutable.
//
// 1. The documents are cut into blocks of neighbours. A block always fills the same stretch of the
//    shard's rows, so a row needs only the documents of its block, and the number of rows never
//    changes.
// 2. concat lays a block's documents end to end, in an order that the key decides. A block may
//    begin and end within a row.
// 3. best_fit puts each document, the longest first, into the fullest row that has room. A block
//    then takes in the documents that follow it, for as long as they fit into its gaps. A key
//    disturbs the order by length, as far as the block still needs no more rows.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <mdsio/pack.h>

#include "reader/order/mix.h"

namespace mdsio::order {

/// All of a Pack that decides where a token goes.
struct RowShape {
  std::uint32_t length = 0;
  bool has_separator = false;
  Pack::Method method = Pack::Method::kConcat;
  Pack::TooLong too_long = Pack::TooLong::kRefuse;

  /// A block ends once it has about so many tokens.
  std::uint64_t block_tokens() const;
  bool operator==(const RowShape&) const = default;
};

/// A part of a document, with its separator, that lies in one row.
struct Segment {
  std::uint32_t document = 0;  ///< In the shard.
  std::uint32_t begin = 0, size = 0;
  std::uint32_t tokens = 0;  ///< Of the whole document, without the separator.
};

/// The segments of one block.
struct BlockRows {
  std::uint64_t first_row = 0;
  std::vector<Segment> segments;
  std::vector<std::uint32_t> bounds{0};  ///< Of the rows, in `segments`.

  std::span<const Segment> row(std::uint64_t number) const {
    const std::uint32_t begin = bounds[number - first_row];
    return {segments.data() + begin, bounds[number - first_row + 1] - begin};
  }
};

class ShardRows {
 public:
  /// kRefuse is taken as kSplit; the caller must have looked for such documents.
  ShardRows(const RowShape& shape, std::span<const std::uint32_t> lengths);

  std::uint64_t rows() const { return (starts_.back() + shape_.length - 1) / shape_.length; }
  /// In all rows, with separators and without padding.
  std::uint64_t tokens() const { return tokens_; }

  /// The first and the last block with tokens in `row`.
  std::uint32_t first_block(std::uint64_t row) const {
    return part_at(starts_, row * shape_.length);
  }
  std::uint32_t last_block(std::uint64_t row) const {
    return part_at(starts_, std::min((row + 1) * shape_.length, starts_.back()) - 1);
  }
  /// For the block after the last, the number of documents.
  std::uint32_t first_document(std::uint32_t block) const { return documents_[block]; }

  /// Without a key, documents keep their stored order within a row.
  BlockRows lay_out(std::uint32_t block, std::optional<std::uint64_t> key) const;

 private:
  RowShape shape_;
  std::uint64_t tokens_ = 0;
  std::string lengths_;  // As encode_lengths() gives them.
  // The bounds of the blocks: in the rows end to end, in documents, and in `lengths_`.
  std::vector<std::uint64_t> starts_{0};
  std::vector<std::uint32_t> documents_{0};
  std::vector<std::size_t> offsets_{0};
};

/// Appends each length in LEB128.
void encode_lengths(std::span<const std::uint32_t> lengths, std::string& out);
std::vector<std::uint32_t> decode_lengths(std::string_view bytes);

}  // namespace mdsio::order
