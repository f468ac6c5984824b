// Holds a shard until it is stored: in memory up to a limit, and the rest in a temporary file.
#pragma once

#include <cstring>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <mdsio/store.h>

#include "base/file.h"

namespace mdsio {

/// Where to put a temporary file for a dataset in `folder`: there, or in the nearest parent if it
/// does not exist yet. If `folder` is empty, the temporary folder, which is often small.
std::filesystem::path scratch_folder(std::filesystem::path folder);

/// Hands out equal chunks of memory and takes them back, so that only the first shards pay for
/// page faults. Thread-safe; it must outlive its chunks.
class ChunkPool {
 public:
  static constexpr std::size_t kChunkSize = 1 << 20;
  using Chunk = std::shared_ptr<char>;

  Chunk take();

 private:
  std::mutex mutex_;
  std::vector<Buffer> slabs_;
  std::vector<char*> free_;
};

/// A file made of a prefix and a body. The body is appended; the prefix may be set afterwards.
/// Once it is closed, any number of threads may read it.
class Spool final : public Payload {
 public:
  static constexpr std::uint64_t kMemoryLimit = 256 << 20;
  /// Called with each chunk of the body once it is complete. Holding the chunk keeps the bytes
  /// valid.
  using ChunkSink = std::function<void(const ChunkPool::Chunk& chunk, Bytes bytes)>;

  /// Bytes past kMemoryLimit go to an unnamed file in scratch_folder(folder).
  Spool(ChunkPool& pool, std::filesystem::path folder, ChunkSink on_chunk = nullptr)
      : pool_(pool), folder_(std::move(folder)), on_chunk_(std::move(on_chunk)) {}

  /// How many bytes fit in the open chunk, so that append() only copies them.
  std::size_t room() const { return room_; }
  void append(Bytes bytes) {
    if (bytes.size() > room_) return append_across_chunks(bytes);
    copy_in(bytes);
  }
  void close() { end_chunk(); }
  void set_prefix(std::string prefix) { prefix_ = std::move(prefix); }
  Bytes prefix() const { return prefix_; }

  std::uint64_t size() const override { return prefix_.size() + body_size_; }
  void read(Range range, const ByteSink& sink) const override;

 private:
  void copy_in(Bytes bytes) {
    if (bytes.empty()) return;
    std::memcpy(cursor_, bytes.data(), bytes.size());
    cursor_ += bytes.size();
    room_ -= bytes.size();
  }
  void append_across_chunks(Bytes bytes);
  void end_chunk();

  ChunkPool& pool_;
  std::filesystem::path folder_;
  ChunkSink on_chunk_;
  std::string prefix_;
  std::vector<ChunkPool::Chunk> chunks_;
  std::optional<File> overflow_;
  std::uint64_t body_size_ = 0;  // Without the open chunk.
  ChunkPool::Chunk open_;
  char* cursor_ = nullptr;
  std::size_t room_ = 0;
};

}  // namespace mdsio
