#include "writer/shard_builder.h"

#include <algorithm>
#include <atomic>

#include "base/ordered_queue.h"
#include "base/wait.h"
#include "format/array_lengths.h"
#include "format/block_checksums.h"
#include "format/hash.h"
#include "format/layout.h"
#include "format/pieces.h"

namespace mdsio {
namespace {

// Also gives the bytes to `blocks`, unless that is null.
FileRecord describe(const Payload& file, const ShardConfig& config,
                    BlockChecksumsBuilder* blocks = nullptr) {
  MultiHasher hasher(config.hashes);
  std::uint64_t offset = 0;
  if (!config.hashes.empty() || blocks != nullptr) {
    file.read({}, [&](Bytes bytes) {
      check_interrupt();
      if (blocks == nullptr) return hasher.update(bytes);
      // Block by block, so that the second reading is from the processor's fastest cache.
      while (!bytes.empty()) {
        const Bytes part = bytes.substr(0, kChecksumBlockSize - offset % kChecksumBlockSize);
        hasher.update(part);
        blocks->update(part);
        offset += part.size();
        bytes.remove_prefix(part.size());
      }
    });
  }
  return {.bytes = file.size(), .hashes = hasher.digests()};
}

std::optional<std::uint64_t> count_elements(const Schema& schema,
                                            std::span<const std::uint32_t> ends) {
  const std::optional<ArrayLengths> lengths = ArrayLengths::of(schema);
  if (!lengths) return std::nullopt;
  std::uint64_t total = 0, begin = 0;
  for (const std::uint32_t end : ends) {
    const std::optional<std::uint32_t> length = lengths->length(end - std::exchange(begin, end));
    if (!length) return std::nullopt;
    total += *length;
  }
  return total;
}

}  // namespace

static_assert(ChunkPool::kChunkSize == kPieceSize);

// Compresses the pieces of one shard (see format/pieces.h) while the shard is still being filled.
// One thread adds; afterwards any one thread may finish. Must be owned by a shared_ptr.
// A running job keeps the packer alive, so the owner of `tasks` must stop them before it lets go.
class PiecePacker : public std::enable_shared_from_this<PiecePacker> {
 public:
  PiecePacker(Codec codec, std::shared_ptr<TaskGroup> tasks, ChunkPool& chunks,
              const std::filesystem::path& spool_folder, std::size_t slice_size)
      : codec_(codec),
        slice_size_(slice_size),
        file_(chunks, spool_folder),
        queue_(std::move(tasks)) {}

  std::uint32_t slice_size() const { return slice_size_; }

  // Adds the next piece of the samples. Waits if compression is far behind.
  void add_body(const ChunkPool::Chunk& chunk, Bytes raw) {
    QueueStatus status = queue_.status();
    if (status.unfinished >= max_backlog_) {
      status = queue_.wait_until(
          [&](const QueueStatus& now) { return now.unfinished <= max_backlog_ / 2; });
    }
    if (status.error) std::rethrow_exception(status.error);
    push(chunk, raw, body_pieces_++);
  }

  // Adds the shard's header, which is known last but goes first in the file.
  void add_header(const std::shared_ptr<const void>& owner, Bytes header) {
    for (std::size_t at = 0; at < header.size(); at += kHeaderPieceSize) {
      push(owner, header.substr(at, kHeaderPieceSize), std::nullopt);
    }
  }

  // Waits for the pieces, and returns the whole compressed file.
  const Payload& finish() {
    const QueueStatus status =
        queue_.wait_until([](const QueueStatus& now) { return now.unfinished == 0; });
    if (status.error) std::rethrow_exception(status.error);
    append_ready();
    std::vector<Packed> header_pieces;
    while (auto piece = queue_.pop()) header_pieces.push_back(std::move(*piece));

    PieceTable table;
    Piece last{.zip_end = frame_header(codec_.kind, 0).size()};
    std::string header, slices;
    for (const std::vector<Packed>* pieces : {&header_pieces, &body_}) {
      for (const Packed& piece : *pieces) {
        header += piece.zip;
        slices += piece.slices;
        last = table.emplace_back(Piece{.zip_begin = last.zip_end,
                                        .zip_end = last.zip_end + piece.zip_size,
                                        .raw_begin = last.raw_end,
                                        .raw_end = last.raw_end + piece.raw_size,
                                        .checksum = piece.checksum,
                                        .slice_size = slice_size_});
      }
    }
    file_.set_prefix(frame_header(codec_.kind, last.raw_end) + header);
    file_.append(frame_trailer(codec_.kind, table, slices));
    file_.close();
    return file_;
  }

 private:
  struct Packed {
    std::uint64_t raw_size = 0;
    std::uint64_t zip_size = 0;
    std::uint64_t checksum = 0;
    std::string zip;     // Empty once it is in the file.
    std::string slices;  // Their entries.
  };

  // `owner` keeps `raw` valid. The pieces of a discarded shard are skipped.
  void push(std::shared_ptr<const void> owner, Bytes raw, std::optional<std::size_t> body_number) {
    queue_.push([weak = weak_from_this(), owner = std::move(owner), raw, body_number] {
      const auto self = weak.lock();
      return self ? self->pack(raw, body_number) : Packed();
    });
  }

  // The jobs themselves append to the file, so the writing thread copies nothing. A piece that is
  // done before its turn waits in the queue as a copy, and a later job appends it.
  Packed pack(Bytes raw, std::optional<std::size_t> body_number) {
    Packed piece{.raw_size = raw.size(), .checksum = checksum(raw)};
    const std::string sliced =
        slice_size_ > 0 ? compress_slices(codec_, raw, slice_size_, piece.slices) : "";
    const Bytes zip = slice_size_ > 0 ? sliced : compress_piece(codec_, raw);
    piece.zip_size = zip.size();
    const std::lock_guard lock(mutex_);
    append_ready();
    if (body_number == body_.size()) {
      file_.append(zip);
    } else {
      piece.zip = zip;
    }
    return piece;
  }

  // The header's pieces come last in the queue, and stay there for finish().
  void append_ready() {
    while (body_.size() < body_pieces_ && queue_.status().is_ready) {
      std::string zip;
      zip.swap(body_.emplace_back(*queue_.pop()).zip);
      file_.append(zip);
    }
  }

  Codec codec_;
  std::uint32_t slice_size_;
  // Enough to keep every core busy. More would only hold memory.
  std::size_t max_backlog_ = std::min<std::size_t>(6 * default_threads(), 96);
  std::atomic<std::size_t> body_pieces_ = 0;  // Pushed so far.
  std::mutex mutex_;                          // Guards the next two, and pops.
  std::vector<Packed> body_;                  // The pieces that have been popped.
  Spool file_;
  OrderedQueue<Packed> queue_;
};

ShardBuilder::ShardBuilder(std::shared_ptr<const ShardConfig> config,
                           std::shared_ptr<TaskGroup> tasks, ChunkPool& chunks,
                           std::filesystem::path spool_folder, std::size_t slice_size)
    : config_(std::move(config)), chunks_(chunks), spool_folder_(std::move(spool_folder)) {
  Spool::ChunkSink on_chunk;
  if (tasks) {
    packer_ = std::make_shared<PiecePacker>(Codec::parse(config_->compression), std::move(tasks),
                                            chunks, spool_folder_, slice_size);
    on_chunk = std::bind_front(&PiecePacker::add_body, packer_.get());
  }
  raw_ = std::make_shared<Spool>(chunks, spool_folder_, std::move(on_chunk));
}

void ShardBuilder::close() {
  raw_->close();
  raw_->set_prefix(shard_header(config_json(*config_), ends_));
  if (packer_) packer_->add_header(raw_, raw_->prefix());
}

ShardBuilder::Sealed ShardBuilder::seal() {
  ShardEntry entry{
      .config = config_, .samples = samples(), .elements = count_elements(config_->schema, ends_)};
  if (config_->compression.empty()) {
    BlockChecksumsBuilder blocks;
    entry.raw = describe(*raw_, *config_, &blocks);
    std::string checksums;
    if (needs_block_checksums(entry)) checksums = serialize_block_checksums(blocks.finish(), entry);
    return {std::move(entry), *raw_, std::move(checksums)};
  }
  entry.raw = describe(*raw_, *config_);
  if (!packer_) {
    zip_ = std::make_unique<Spool>(chunks_, spool_folder_);
    const auto compressor = make_compressor(Codec::parse(config_->compression), raw_->size(),
                                            [&](Bytes bytes) { zip_->append(bytes); });
    raw_->read({}, [&](Bytes bytes) {
      check_interrupt();
      compressor->write(bytes);
    });
    compressor->finish();
    zip_->close();
  }
  raw_.reset();
  if (packer_ && packer_->slice_size() > 0) entry.piece_size = packer_->slice_size();
  const Payload& file = packer_ ? packer_->finish() : *zip_;
  entry.zip = describe(file, *config_);
  return {std::move(entry), file};
}

}  // namespace mdsio
