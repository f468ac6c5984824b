// The layout of an uncompressed shard:
//   u32 n | u32 offset[n + 1] | config | sample 0 | … | sample n-1
// Damage throws CorruptData that says what is wrong; the caller adds which file.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include <mdsio/buffer.h>
#include <mdsio/shard.h>

#include "base/endian.h"

namespace mdsio {

/// The position of sample `i`'s entry in the offset table.
constexpr std::uint64_t offset_position(std::uint64_t i) { return 4 + 4 * i; }

/// The config JSON, byte for byte as Mosaic writes it.
std::string config_json(const ShardConfig& config);
/// Everything before the samples. `ends` are the samples' end offsets, relative to the first
/// sample.
std::string shard_header(Bytes config, std::span<const std::uint32_t> ends);

/// Checks the two offsets around sample `i` of a shard of `samples` samples and `bytes` bytes.
void check_extent(std::uint64_t i, std::uint32_t begin, std::uint32_t end, std::uint64_t samples,
                  std::uint64_t bytes);

/// A whole shard in memory. Immutable; borrows the bytes.
class ShardView {
 public:
  ShardView() = default;
  /// Checks the count against `samples`, and every offset.
  ShardView(Bytes shard, std::uint64_t samples);

  std::uint64_t size() const { return samples_; }
  /// Sample `i`, which must be less than size().
  Bytes operator[](std::uint64_t i) const {
    const auto begin = load<std::uint32_t>(data_ + offset_position(i));
    return {data_ + begin, load<std::uint32_t>(data_ + offset_position(i + 1)) - begin};
  }

 private:
  const char* data_ = nullptr;
  std::uint64_t samples_ = 0;
};

/// Splits a shard that arrives in chunks into samples, holding only its header and one sample.
class ShardScanner {
 public:
  /// `samples` is the count to expect, where it is known.
  ShardScanner(std::optional<std::uint64_t> samples, ByteSink on_sample);

  void write(Bytes bytes);
  /// Throws unless the shard ended with its last sample.
  void finish() const;
  /// Valid from the first sample on, and after finish().
  Bytes config() const { return config_; }

 private:
  enum class Part { kCount, kOffsets, kConfig, kSamples, kEnd };
  void take(Bytes part);
  std::uint32_t offset(std::uint64_t i) const { return load<std::uint32_t>(&offsets_[4 * i]); }

  std::optional<std::uint64_t> samples_;
  ByteSink on_sample_;
  Part part_ = Part::kCount;
  std::uint64_t need_ = 4;
  std::uint64_t next_ = 0;
  Buffer partial_;
  std::string offsets_;
  std::string config_;
};

}  // namespace mdsio
