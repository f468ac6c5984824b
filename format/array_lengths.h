// The lengths of 1-D arrays, from the sizes of their samples alone. That works where all columns of
// varying size are arrays of equal length, such as tokens and their loss mask. Immutable.
#pragma once

#include <cstdint>
#include <optional>

#include <mdsio/shard.h>

namespace mdsio {

class ArrayLengths {
 public:
  /// Nothing unless there are columns of varying size, and each holds arrays of a known dtype.
  /// `bytes_hold` is that of the `bytes` columns.
  static std::optional<ArrayLengths> of(const Schema& schema,
                                        std::optional<DType> bytes_hold = std::nullopt);

  /// Nothing if no length gives a sample of `size` bytes.
  std::optional<std::uint32_t> length(std::uint64_t size) const;
  /// The sum of the lengths in `shard`, if its writer stored that or its size tells.
  std::optional<std::uint64_t> total(const ShardEntry& shard, std::uint64_t config_size) const;

 private:
  std::uint64_t fixed_ = 0;    // The bytes of a sample that do not depend on the length.
  std::uint64_t shapes_ = 0;   // The columns that store the length, in 1, 2 or 4 bytes.
  std::uint32_t element_ = 0;  // The bytes of one element of each column.
};

}  // namespace mdsio
