#include "base/bitmap.h"

#include <algorithm>
#include <bit>

namespace mdsio {

Bitmap::Bitmap(std::uint64_t size, bool value) : words_((size + 63) / 64, value ? UINT64_MAX : 0) {
  resize(size);
}

Bitmap::Bitmap(std::uint64_t size, std::string_view bytes) : words_((size + 63) / 64) {
  bytes.copy(reinterpret_cast<char*>(words_.data()), (size + 7) / 8);
  resize(size);
}

std::uint64_t Bitmap::count() const {
  std::uint64_t count = 0;
  for (const std::uint64_t word : words_) count += std::popcount(word);
  return count;
}

void Bitmap::append_set(std::uint64_t count) {
  const std::uint64_t size = size_ + count;
  if (size_ % 64 != 0) words_.back() |= UINT64_MAX << size_ % 64;
  words_.resize((size + 63) / 64, UINT64_MAX);
  resize(size);
}

void Bitmap::resize(std::uint64_t size) {
  words_.resize((size + 63) / 64);
  size_ = size;
  if (size % 64 != 0) words_.back() &= (std::uint64_t{1} << size % 64) - 1;
}

RankedBitmap::RankedBitmap(Bitmap bits) : bits_(std::move(bits)) {
  ranks_.reserve(bits_.words_.size());
  std::uint32_t rank = 0;
  for (const std::uint64_t word : bits_.words_) {
    ranks_.push_back(rank);
    rank += std::popcount(word);
  }
}

std::uint32_t RankedBitmap::select(std::uint32_t rank) const {
  const std::size_t at = std::ranges::upper_bound(ranks_, rank) - ranks_.begin() - 1;
  std::uint64_t word = bits_.words_[at];
  for (std::uint32_t before = rank - ranks_[at]; before > 0; --before) word &= word - 1;
  return at * 64 + std::countr_zero(word);
}

}  // namespace mdsio
