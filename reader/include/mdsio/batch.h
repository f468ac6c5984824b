// Samples gathered column by column, and what trainers do to them.
//
// Batches and columns are values. Copies and slices share their column's bytes, and an operation
// returns a new batch and leaves this one as it was. Const methods are thread-safe. A wrong
// argument is an InvalidArgument; a position past the end is an OutOfRange.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <mdsio/buffer.h>
#include <mdsio/schema.h>
#include <mdsio/value.h>

namespace mdsio {

/// The values of one column, end to end and aligned for their type.
///
/// A column of numbers, or of arrays of one shape, is dense: an array of size() times shape(). Any
/// other is ragged: sample i is the elements from offsets()[i] to offsets()[i + 1]. The elements of
/// a column that holds neither numbers nor arrays are its stored bytes, as uint8.
///
/// A column that some shards of an evolved dataset lack is ragged in every batch, whatever its
/// encoding. A sample of those shards is null, and has no elements.
class BatchColumn {
 public:
  /// What a column is made of.
  struct Parts {
    std::string name;
    Encoding encoding;
    DType dtype = DType::kUInt8;
    std::size_t size = 0;
    Bytes values;
    std::shared_ptr<const void> owner;  ///< Keeps `values` alive.
    std::vector<std::int64_t> offsets;  ///< Of a ragged column: size + 1, from 0.
    /// Of a ragged array column: sample i has the shape dims[dim_offsets[i] : dim_offsets[i + 1]].
    std::vector<std::uint64_t> dims;
    std::vector<std::int64_t> dim_offsets;
    /// Of a column that samples may lack: 1 for each that does, and 0 for the others.
    std::optional<std::vector<std::uint8_t>> missing{};
  };

  /// Checks that the parts agree with each other.
  explicit BatchColumn(Parts parts);
  /// Copies `values`, one for each sample, converting them as a Writer does. Throws InvalidValue.
  BatchColumn(std::string name, std::string_view encoding, std::span<const Value> values);

  const std::string& name() const { return parts_->name; }
  const Encoding& encoding() const { return parts_->encoding; }
  DType dtype() const { return parts_->dtype; }
  /// The number of samples.
  std::size_t size() const { return parts_->size; }
  bool is_ragged() const { return !parts_->offsets.empty(); }
  const Parts& parts() const { return *parts_; }

  /// Whether sample `i` lacks the column, or has JSON's null in it.
  bool is_null(std::size_t i) const;

  /// All elements. `T` must be the column's dtype. Where the encoding has a fixed size, a null is
  /// an error, since the values after it would be out of place.
  template <Number T>
  std::span<const T> values() const {
    require_values_in_place();
    return elements<T>(parts_->values);
  }
  /// The elements of one sample.
  template <Number T>
  std::span<const T> values(std::size_t i) const {
    return elements<T>((*this)[i]);
  }
  /// Empty for a dense column.
  std::span<const std::int64_t> offsets() const { return parts_->offsets; }

  /// The elements of one sample, as bytes: for a `str` column, its text.
  Bytes operator[](std::size_t i) const;
  /// Of one sample: empty for a number, and the length for what is not an array or is missing.
  Shape shape(std::size_t i) const;

 private:
  template <Number T>
  std::span<const T> elements(Bytes bytes) const {
    require_dtype(kDTypeOf<T>);
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  void require_dtype(DType type) const;
  void require_values_in_place() const;

  std::shared_ptr<const Parts> parts_;
};

/// A note of your own on a batch or a sample. It is no tag of a revision.
using Tag = std::variant<bool, std::int64_t, double, std::string>;
using Tags = std::map<std::string, Tag>;

/// Samples column by column, as Dataset::batches() and Dataset::take_batch() give them.
class Batch {
 public:
  Batch() = default;
  /// A batch that only names its samples, for Dataset::load() to fill.
  Batch(std::vector<std::uint64_t> indices, std::vector<std::uint32_t> streams);
  /// A batch that is ready.
  Batch(std::vector<std::uint64_t> indices, std::vector<std::uint32_t> streams,
        std::vector<BatchColumn> columns);

  /// The number of samples.
  std::size_t size() const { return indices_.size(); }
  /// Whether the dataset's columns are loaded.
  bool is_ready() const { return ready_; }
  /// Each sample's number in the dataset, and the number of its stream.
  const std::vector<std::uint64_t>& indices() const { return indices_; }
  const std::vector<std::uint32_t>& streams() const { return streams_; }

  const std::vector<BatchColumn>& columns() const { return columns_; }
  /// Whether there is a column of this name. operator[] throws if there is not.
  bool contains(std::string_view name) const;
  const BatchColumn& operator[](std::string_view name) const;

  /// Notes on the whole batch, and on one sample. They follow through every operation.
  const Tags& tags() const { return tags_; }
  const Tags& sample_tags(std::size_t i) const;
  void set_tags(Tags tags) { tags_ = std::move(tags); }
  void set_sample_tags(std::size_t i, Tags tags);

  /// The samples from `begin` up to `end`, without a copy of their values.
  Batch slice(std::size_t begin, std::size_t end) const;
  /// The samples at `positions`, which may repeat.
  Batch select_samples(std::span<const std::size_t> positions) const;
  /// Only these columns.
  Batch select_columns(const std::vector<std::string>& names) const;
  /// The samples that have `keys` in `column`, in the order of the keys. It is an error if a key
  /// is given twice, or if not exactly one sample has it.
  Batch select_keys(std::string_view column, std::span<const Value> keys) const;
  /// select_samples() for positions that name each sample exactly once.
  Batch reorder(std::span<const std::size_t> permutation) const;

  /// `count` slices whose sizes differ by at most one, the larger ones first. None may be empty.
  std::vector<Batch> chunk(std::size_t count) const;
  /// One batch for each stream that has samples here, by rising stream number.
  std::vector<Batch> chunk_by_stream() const;

  /// The samples of all `batches`, which must have the same columns and dtypes, and must not give
  /// one tag two values. Arrays of different shapes become ragged.
  static Batch concat(std::span<const Batch> batches);
  /// The columns and tags of both batches, which must hold the same samples in the same order.
  /// A column or tag that both have must be equal.
  Batch union_with(const Batch& other) const;
  /// This batch with more columns. Their names must be new.
  Batch add_columns(const std::vector<BatchColumn>& columns) const;

  /// For packed rows laid end to end: where each segment begins, and where the last one ends.
  /// A row's padding is a segment too.
  std::vector<std::int32_t> cu_seqlens() const;

 private:
  void add(BatchColumn column);
  Batch without_columns(std::span<const std::size_t> positions) const;

  std::vector<std::uint64_t> indices_;
  std::vector<std::uint32_t> streams_;
  std::vector<BatchColumn> columns_;
  bool ready_ = false;
  Tags tags_;
  std::vector<Tags> sample_tags_;  // Empty, or one for each sample.
};

}  // namespace mdsio
