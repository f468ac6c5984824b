#include "writer/piece_packer.h"

#include "format/hash.h"

namespace mdsio {

static_assert(ChunkPool::kChunkSize == kPieceSize);

void PiecePacker::add_body(const ChunkPool::Chunk& chunk, Bytes raw) {
  QueueStatus status = queue_.status();
  if (status.unfinished >= max_backlog_) {
    status = queue_.wait_until(
        [&](const QueueStatus& now) { return now.unfinished <= max_backlog_ / 2; });
  }
  if (status.error) std::rethrow_exception(status.error);
  push(chunk, raw, body_pieces_++);
}

void PiecePacker::add_header(const std::shared_ptr<const void>& owner, Bytes header) {
  for (std::size_t at = 0; at < header.size(); at += kHeaderPieceSize) {
    push(owner, header.substr(at, kHeaderPieceSize), std::nullopt);
  }
}

// `owner` keeps `raw` valid. The pieces of a discarded shard are skipped.
void PiecePacker::push(std::shared_ptr<const void> owner, Bytes raw,
                       std::optional<std::size_t> body_number) {
  queue_.push([weak = weak_from_this(), owner = std::move(owner), raw, body_number] {
    const auto self = weak.lock();
    return self ? self->pack(raw, body_number) : Packed();
  });
}

// The jobs themselves append to the file, so the writing thread copies nothing. A piece that is
// done before its turn waits in the queue as a copy, and a later job appends it.
PiecePacker::Packed PiecePacker::pack(Bytes raw, std::optional<std::size_t> body_number) {
  const Bytes zip = compress_piece(codec_, raw);
  Packed piece{.raw_size = raw.size(), .zip_size = zip.size(), .checksum = checksum(raw)};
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
void PiecePacker::append_ready() {
  while (body_.size() < body_pieces_ && queue_.status().is_ready) {
    std::string zip;
    zip.swap(body_.emplace_back(*queue_.pop()).zip);
    file_.append(zip);
  }
}

const Payload& PiecePacker::finish() {
  const QueueStatus status =
      queue_.wait_until([](const QueueStatus& now) { return now.unfinished == 0; });
  if (status.error) std::rethrow_exception(status.error);
  append_ready();
  std::vector<Packed> header_pieces;
  while (auto piece = queue_.pop()) header_pieces.push_back(std::move(*piece));

  PieceTable table;
  Piece last{.zip_end = frame_header(codec_.kind, 0).size()};
  std::string header;
  for (const std::vector<Packed>* pieces : {&header_pieces, &body_}) {
    for (const Packed& piece : *pieces) {
      header += piece.zip;
      last = table.emplace_back(Piece{.zip_begin = last.zip_end,
                                      .zip_end = last.zip_end + piece.zip_size,
                                      .raw_begin = last.raw_end,
                                      .raw_end = last.raw_end + piece.raw_size,
                                      .checksum = piece.checksum});
    }
  }
  file_.set_prefix(frame_header(codec_.kind, last.raw_end) + header);
  file_.append(frame_trailer(codec_.kind, table));
  file_.close();
  return file_;
}

}  // namespace mdsio
