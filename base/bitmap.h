// A sequence of bits. Plain values.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace mdsio {

class Bitmap {
 public:
  Bitmap() = default;
  Bitmap(std::uint64_t size, bool value);
  /// From what bytes() gave.
  Bitmap(std::uint64_t size, std::string_view bytes);

  std::uint64_t size() const { return size_; }
  bool operator[](std::uint64_t i) const { return (words_[i / 64] >> i % 64 & 1) != 0; }
  /// The number of bits that are set.
  std::uint64_t count() const;
  /// Bit i is bit i % 8 of byte i / 8.
  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(words_.data()), (size_ + 7) / 8};
  }

  void set(std::uint64_t i) { words_[i / 64] |= std::uint64_t{1} << i % 64; }
  void push_back(bool bit) {
    if (size_ % 64 == 0) words_.push_back(0);
    if (bit) set(size_);
    ++size_;
  }
  /// Appends `count` set bits.
  void append_set(std::uint64_t count);
  /// New bits are clear.
  void resize(std::uint64_t size);

 private:
  friend class RankedBitmap;

  std::vector<std::uint64_t> words_;
  std::uint64_t size_ = 0;
};

/// Finds the n-th set bit of a bitmap that has fewer than 2^32.
class RankedBitmap {
 public:
  explicit RankedBitmap(Bitmap bits);

  const Bitmap& bits() const { return bits_; }
  /// The position of the set bit that has `rank` others before it. There must be one.
  std::uint32_t select(std::uint32_t rank) const;

 private:
  Bitmap bits_;
  std::vector<std::uint32_t> ranks_;  // The set bits before each word.
};

}  // namespace mdsio
