// Decompresses and checks a shard's file as it arrives, from its first byte to its last. Whatever
// reads a whole file, from a training epoch to `mds verify`, does it here. Not thread-safe.
//
// Damage is a CorruptData that names the file.
#pragma once

#include <memory>

#include "format/hash.h"
#include "reader/shard/shard_file.h"

namespace mdsio {

enum class HashCheck {
  kOne,  ///< ShardFile::hash_for() the stored file, or if that has none, for its contents.
  kAll,  ///< Every hash that we know, of both.
};

class ShardDecoder {
 public:
  /// `on_raw` takes the decompressed shard. Its bytes are unchecked until finish() returns.
  /// `file` must outlive this.
  ShardDecoder(const ShardFile& file, HashCheck check, ByteSink on_raw);
  ShardDecoder(const ShardDecoder&) = delete;
  ShardDecoder& operator=(const ShardDecoder&) = delete;

  void write(Bytes stored);
  /// Checks both sizes and the hashes.
  void finish();

 private:
  const ShardFile& file_;
  MultiHasher stored_hasher_, raw_hasher_;
  std::unique_ptr<Transcoder> decompressor_;
  std::uint64_t stored_size_ = 0, raw_size_ = 0;
};

}  // namespace mdsio
