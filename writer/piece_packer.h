// Compresses the pieces of one shard (see format/pieces.h) while the shard is still being filled.
#pragma once

#include <algorithm>
#include <atomic>

#include "base/ordered_queue.h"
#include "format/pieces.h"
#include "upload/spool.h"

namespace mdsio {

/// One thread adds; afterwards any one thread may finish. Must be owned by a shared_ptr.
/// A running job keeps the packer alive, so the owner of `tasks` must stop them before it lets go.
class PiecePacker : public std::enable_shared_from_this<PiecePacker> {
 public:
  PiecePacker(Codec codec, std::shared_ptr<TaskGroup> tasks, ChunkPool& chunks,
              const std::filesystem::path& spool_folder)
      : codec_(codec), file_(chunks, spool_folder), queue_(std::move(tasks)) {}

  /// Adds the next piece of the samples. Waits if compression is far behind.
  void add_body(const ChunkPool::Chunk& chunk, Bytes raw);
  /// Adds the shard's header, which is known last but goes first in the file.
  void add_header(const std::shared_ptr<const void>& owner, Bytes header);
  /// Waits for the pieces, and returns the whole compressed file.
  const Payload& finish();

 private:
  struct Packed {
    std::uint64_t raw_size = 0;
    std::uint64_t zip_size = 0;
    std::uint64_t checksum = 0;
    std::string zip;  // Empty once it is in the file.
  };

  void push(std::shared_ptr<const void> owner, Bytes raw, std::optional<std::size_t> body_number);
  Packed pack(Bytes raw, std::optional<std::size_t> body_number);
  void append_ready();

  Codec codec_;
  // Enough to keep every core busy. More would only hold memory.
  std::size_t max_backlog_ = std::min<std::size_t>(6 * default_threads(), 96);
  std::atomic<std::size_t> body_pieces_ = 0;  // Pushed so far.
  std::mutex mutex_;                          // Guards the next two, and pops.
  std::vector<Packed> body_;                  // The pieces that have been popped.
  Spool file_;
  OrderedQueue<Packed> queue_;
};

}  // namespace mdsio
