// The hash of an input's first rows. docs/format.md defines it.
#pragma once

#include <array>

#include <mdsio/buffer.h>

#include "base/text.h"
#include "format/hash.h"

namespace mdsio::records {

class Chain {
 public:
  Chain() = default;
  /// Before the first row of an input with these partition fields.
  explicit Chain(Bytes partition) : hash_(partition.empty() ? Hash() : wide_digest(partition)) {}

  void extend(Bytes row) {
    const std::array<Hash, 2> both = {hash_, wide_digest(row)};
    hash_ = wide_digest({both.front().data(), sizeof both});
  }
  /// For InputRecord.
  std::string content() const { return to_hex({hash_.data(), hash_.size()}); }
  std::string head() const { return to_hex({hash_.data(), 8}); }

 private:
  using Hash = std::array<char, 16>;

  Hash hash_{};
};

}  // namespace mdsio::records
