// Compresses the pieces of one shard on a pool while the shard is still being filled.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>

#include "base/executor.h"
#include "format/pieces.h"
#include "upload/spool.h"

namespace mdsio {

/// One thread adds; afterwards any one thread may finish. Must be owned by a shared_ptr.
class PiecePacker : public std::enable_shared_from_this<PiecePacker> {
 public:
  PiecePacker(Codec codec, TaskGroup& pool, ChunkPool& chunks,
              const std::filesystem::path& spool_folder)
      : codec_(codec), pool_(pool), file_(chunks, spool_folder) {}

  /// Adds the next piece of the samples. Waits while the pool is far behind.
  void add_body(const ChunkPool::Chunk& chunk, Bytes raw);
  /// Adds the shard's header, which is known last and goes first.
  void add_header(const std::shared_ptr<const void>& owner, Bytes header);
  /// Waits for the pieces and gives the whole compressed file.
  const Payload& finish();

 private:
  struct Packed {
    std::uint64_t raw_size = 0;
    std::uint64_t zip_size = 0;
    std::uint64_t checksum = 0;
    std::string zip;  // Until it is in the file.
  };

  void post(std::shared_ptr<const void> owner, Bytes raw, bool header);
  void keep_body(std::size_t number, Packed piece, Bytes zip);

  Codec codec_;
  TaskGroup& pool_;
  // Enough to keep every core busy. More would only hold memory.
  std::size_t max_backlog_ = std::min<std::size_t>(6 * default_threads(), 96);
  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t running_ = 0;
  std::exception_ptr failure_;
  std::vector<Packed> header_;
  std::vector<Packed> body_;
  std::size_t in_file_ = 0;  // Pieces of the body.
  Spool file_;
};

}  // namespace mdsio
