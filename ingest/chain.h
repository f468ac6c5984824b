// The hash of an input's first rows. docs/format.md defines it.
#pragma once

#include <xxhash.h>

#include <array>
#include <bit>

#include <mdsio/buffer.h>

#include "base/text.h"

namespace mdsio::records {

class Chain {
 public:
  Chain() = default;
  /// Before the first row of an input with these partition fields.
  explicit Chain(Bytes partition) : hash_(partition.empty() ? Hash() : hash_of(partition)) {}

  void extend(Bytes row) {
    const std::array<Hash, 2> both = {hash_, hash_of(row)};
    hash_ = hash_of({both.front().data(), sizeof both});
  }
  /// For InputRecord.
  std::string content() const { return to_hex({hash_.data(), hash_.size()}); }
  std::string head() const { return to_hex({hash_.data(), 8}); }

 private:
  using Hash = std::array<char, 16>;

  static Hash hash_of(Bytes bytes) {
    XXH128_canonical_t hash;
    XXH128_canonicalFromHash(&hash, XXH3_128bits(bytes.data(), bytes.size()));
    return std::bit_cast<Hash>(hash);
  }

  Hash hash_{};
};

}  // namespace mdsio::records
