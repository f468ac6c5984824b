// The storage of one shard, in memory or in the cache, and which of its blocks have arrived.
//
// A block is a piece of the stored file, or where that has none, kBlockSize bytes. It is written by
// whoever claims it first, among the threads of this process and, in the cache, among processes.
// Once it is ready it has been checked by this process and never changes. Thread-safe.
#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "format/pieces.h"
#include "reader/cache/cache_file.h"
#include "reader/shard/shard_file.h"

namespace mdsio {

/// The blocks from `first` up to `end`.
struct BlockRange {
  std::size_t first = 0, end = 0;
};

class Blocks {
 public:
  /// Takes either `memory` of the shard's decompressed size, or a file in the cache.
  Blocks(const ShardFile& file, std::shared_ptr<Buffer> memory, std::optional<CacheFile> cached)
      : file_(file), memory_(std::move(memory)), cached_(std::move(cached)) {}

  /// Only ready blocks may be read.
  Bytes shard() const { return cached_ ? cached_->shard() : memory_->view(); }
  const std::optional<CacheFile>& cached() const { return cached_; }

  /// Whether the shard has been divided into blocks, here or by another process. Until then, only
  /// Claim::take_all(), Claim::divide() and await() may be called.
  bool is_divided();
  const PieceTable& table() const { return table_; }
  /// Whether the blocks are the stored file's pieces.
  bool has_pieces() const { return has_pieces_; }

  bool is_ready(BlockRange range) const;
  std::size_t count_ready() const;

  /// The right to write some blocks, for one thread. Unfinished blocks are released with it.
  class Claim {
   public:
    explicit Claim(Blocks& blocks) : blocks_(blocks) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

    /// Takes the blocks of `range` that are neither ready nor taken, and returns those.
    std::vector<BlockRange> take(BlockRange range);
    /// Takes the whole shard, if nobody has any of it.
    bool take_all();
    /// Divides the shard by the piece table in `trailer`, or evenly if it has none. Needs
    /// take_all().
    void divide(Bytes trailer);
    /// The blocks that are not ready, nor found in the cache. Needs take_all().
    std::vector<std::size_t> missing();

    /// Where `size` bytes of the shard from `offset` go, or null if only write() can take them.
    char* place(std::uint64_t offset, std::size_t size) const;
    void write(std::uint64_t offset, Bytes bytes) const;
    /// Makes a block ready. `known` saves working out its checksum.
    void finish(std::size_t block, std::optional<std::uint64_t> known = std::nullopt);

   private:
    const CacheFile::Editor& editor();
    bool adopt(std::size_t block);

    Blocks& blocks_;
    std::optional<CacheFile::Editor> editor_;
    std::vector<std::size_t> taken_;
    bool has_all_ = false;
  };

  /// Calls `attempt` until it returns true, with a pause between calls while others do the work.
  /// If they fail meanwhile, their error is thrown here, so that one time-out ends all waits.
  void await(const std::function<bool()>& attempt);

 private:
  enum class State : char { kMissing, kTaken, kReady };
  void divide_locked(Bytes trailer);
  void set_state(std::size_t block, State state);

  const ShardFile& file_;
  std::shared_ptr<Buffer> memory_;
  std::optional<CacheFile> cached_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  PieceTable table_;  // This and has_pieces_ are set once.
  bool has_pieces_ = false;
  std::vector<State> states_;
  std::size_t taken_ = 0;
  bool all_taken_ = false;
  std::uint64_t changes_ = 0;
  std::exception_ptr error_;  // The latest.
};

}  // namespace mdsio
