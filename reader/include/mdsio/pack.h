// How documents of tokens become rows of one length. Plain values; docs/packing.md says more.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <mdsio/schema.h>

namespace mdsio {

/// A row has `column`, the aligned columns, and the int32 arrays "position_ids" and "segment_ids".
/// A Batch of rows also has "documents": the sample number of each segment.
struct Pack {
  enum class Method {
    kConcat,  ///< Documents lie end to end, and go on in the next row.
    kBestFit  ///< No document that fits into a row is split.
  };
  /// What kBestFit does with a document that, with its separator, is longer than a row.
  enum class TooLong { kRefuse, kSplit, kTruncate, kDrop };

  /// A column with one value for each token, which is cut alike.
  struct Aligned {
    std::string column;
    /// Its value at a separator; by default that of the document's last token.
    std::optional<double> separator{};
    double padding = 0;
    std::optional<DType> row_dtype{};
  };

  /// 1-D arrays of integers, or `bytes` that hold values of `dtype`.
  std::string column;
  /// The tokens in a row, from 2 to 2^24.
  std::uint64_t length = 0;
  /// A token that follows each document.
  std::optional<std::int64_t> separator{};
  /// The token that fills up a row.
  std::int64_t padding = 0;
  Method method = Method::kConcat;
  TooLong too_long = TooLong::kRefuse;
  /// What each `bytes` column holds.
  std::optional<DType> dtype{};
  /// That of the tokens in the rows; by default as they are stored.
  std::optional<DType> row_dtype{};
  std::vector<Aligned> aligned{};
};

}  // namespace mdsio
