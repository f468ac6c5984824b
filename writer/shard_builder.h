// Builds the file of one shard. One thread adds and closes; afterwards any one thread may seal.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include <mdsio/shard.h>

#include "base/executor.h"
#include "format/codec.h"
#include "upload/spool.h"

namespace mdsio {

class PiecePacker;

class ShardBuilder {
 public:
  /// With `tasks`, the shard is compressed in pieces as it fills; with null, whole in seal().
  /// The pieces have slices unless `slice_size` is 0.
  ShardBuilder(std::shared_ptr<const ShardConfig> config, std::shared_ptr<TaskGroup> tasks,
               ChunkPool& chunks, std::filesystem::path spool_folder, std::size_t slice_size);

  std::uint64_t samples() const { return ends_.size(); }
  /// The size of the samples, without the header.
  std::uint64_t bytes() const { return bytes_; }
  /// The largest sample that add() takes without blocking.
  std::size_t room() const { return raw_->room(); }

  void add(std::span<const Bytes> parts, std::uint64_t size) {
    for (const Bytes part : parts) raw_->append(part);
    bytes_ += size;
    ends_.push_back(static_cast<std::uint32_t>(bytes_));
  }
  /// Ends the samples, and makes the header.
  void close();

  struct Sealed {
    ShardEntry entry;  ///< Its file names are not set yet.
    const Payload& file;
    std::string checksums;  ///< The file of block checksums. Empty if the shard needs none.
  };
  /// Compresses what is left and hashes. The file lives as long as this builder.
  Sealed seal();

 private:
  std::shared_ptr<const ShardConfig> config_;
  ChunkPool& chunks_;
  std::filesystem::path spool_folder_;
  std::shared_ptr<PiecePacker> packer_;
  std::shared_ptr<Spool> raw_;
  std::unique_ptr<Spool> zip_;  // For a codec without pieces.
  std::vector<std::uint32_t> ends_;
  std::uint64_t bytes_ = 0;
};

}  // namespace mdsio
