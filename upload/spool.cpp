#include "upload/spool.h"

#include <algorithm>

namespace mdsio {
namespace {

constexpr std::size_t kChunkSize = ChunkPool::kChunkSize;

}  // namespace

std::filesystem::path scratch_folder(std::filesystem::path folder) {
  if (folder.empty()) return std::filesystem::temp_directory_path();
  std::error_code ignored;
  while (folder.has_relative_path() && !exists(folder, ignored)) folder = folder.parent_path();
  return folder;
}

ChunkPool::Chunk ChunkPool::take() {
  constexpr std::size_t kChunksInSlab = 4;
  char* chunk = nullptr;
  {
    const std::lock_guard lock(mutex_);
    if (free_.empty()) {
      // Reserves room for every chunk, so that returning one cannot throw.
      free_.reserve((slabs_.size() + 1) * kChunksInSlab);
      char* slab = slabs_.emplace_back(kChunksInSlab * kChunkSize).data();
      for (std::size_t i = kChunksInSlab; i-- > 0;) free_.push_back(slab + i * kChunkSize);
    }
    chunk = free_.back();
    free_.pop_back();
  }
  return {chunk, [this](char* used) {
            const std::lock_guard lock(mutex_);
            free_.push_back(used);
          }};
}

void Spool::append_across_chunks(Bytes bytes) {
  while (!bytes.empty()) {
    if (room_ == 0) {
      end_chunk();
      open_ = pool_.take();
      cursor_ = open_.get();
      room_ = kChunkSize;
    }
    const Bytes part = bytes.substr(0, room_);
    copy_in(part);
    bytes.remove_prefix(part.size());
  }
}

void Spool::end_chunk() {
  if (!open_) return;
  const ChunkPool::Chunk chunk = std::move(open_);
  const Bytes bytes(chunk.get(), kChunkSize - room_);
  room_ = 0;
  if (body_size_ < kMemoryLimit) {
    chunks_.push_back(chunk);
  } else {
    if (!overflow_) overflow_ = File::scratch(scratch_folder(folder_));
    overflow_->write_at(body_size_ - kMemoryLimit, bytes);
  }
  body_size_ += bytes.size();
  if (on_chunk_) on_chunk_(chunk, bytes);
}

void Spool::read(Range range, const ByteSink& sink) const {
  if (range.offset >= size()) return;
  std::uint64_t at = range.offset;
  const std::uint64_t end = at + std::min(range.length, size() - at);
  while (at < end) {
    Bytes bytes;
    if (at < prefix_.size()) {
      bytes = prefix().substr(at);
    } else if (const std::uint64_t in_body = at - prefix_.size(); in_body < kMemoryLimit) {
      bytes = Bytes(chunks_[in_body / kChunkSize].get(), kChunkSize).substr(in_body % kChunkSize);
    } else {
      return overflow_->read(in_body - kMemoryLimit, end - at, sink);
    }
    bytes = bytes.substr(0, end - at);
    sink(bytes);
    at += bytes.size();
  }
}

}  // namespace mdsio
