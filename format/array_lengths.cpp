#include "format/array_lengths.h"

#include "format/layout.h"

namespace mdsio {

std::optional<ArrayLengths> ArrayLengths::of(const Schema& schema,
                                             std::optional<DType> bytes_hold) {
  ArrayLengths lengths;
  lengths.fixed_ = schema.head_size();
  for (const auto& [name, encoding] : schema) {
    if (encoding.size) {
      lengths.fixed_ += *encoding.size;
    } else if (encoding.kind == Encoding::Kind::kArray && encoding.dtype) {
      ++lengths.fixed_;
      ++lengths.shapes_;
      lengths.element_ += size_of(*encoding.dtype);
    } else if (encoding.kind == Encoding::Kind::kBytes && bytes_hold) {
      lengths.element_ += size_of(*bytes_hold);
    } else {
      return std::nullopt;
    }
  }
  return lengths.element_ == 0 ? std::nullopt : std::optional(lengths);
}

std::optional<std::uint32_t> ArrayLengths::length(std::uint64_t size) const {
  const auto size_at = [&](std::uint64_t length, std::uint64_t width) {
    return fixed_ + shapes_ * width + element_ * length;
  };
  const std::uint64_t width = size < size_at(1 << 8, 1) ? 1 : size < size_at(1 << 16, 2) ? 2 : 4;
  const std::uint64_t shortest = width == 1 ? 0 : 1 << (4 * width);
  if (size < size_at(shortest, width)) return std::nullopt;
  const auto values = static_cast<std::uint32_t>(size - size_at(0, width));
  return values % element_ == 0 ? std::optional(values / element_) : std::nullopt;
}

std::optional<std::uint64_t> ArrayLengths::total(const ShardEntry& shard,
                                                 std::uint64_t config_size) const {
  if (shapes_ > 0) return shard.elements;
  const std::uint64_t rest =
      offset_position(shard.samples + 1) + config_size + shard.samples * fixed_;
  if (shard.raw.bytes < rest || (shard.raw.bytes - rest) % element_ != 0) return std::nullopt;
  return (shard.raw.bytes - rest) / element_;
}

}  // namespace mdsio
