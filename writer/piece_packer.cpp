#include "writer/piece_packer.h"

#include "base/wait.h"
#include "format/hash.h"

namespace mdsio {

static_assert(ChunkPool::kChunkSize == kPieceSize);

void PiecePacker::add_body(const ChunkPool::Chunk& chunk, Bytes raw) {
  {
    std::unique_lock lock(mutex_);
    if (running_ >= max_backlog_) {
      wait_interruptibly(changed_, lock, [&] { return running_ <= max_backlog_ / 2; });
    }
    if (failure_) std::rethrow_exception(failure_);
  }
  post(chunk, raw, false);
}

void PiecePacker::add_header(const std::shared_ptr<const void>& owner, Bytes header) {
  for (std::size_t at = 0; at < header.size(); at += kHeaderPieceSize) {
    post(owner, header.substr(at, kHeaderPieceSize), true);
  }
}

void PiecePacker::post(std::shared_ptr<const void> owner, Bytes raw, bool header) {
  const std::lock_guard outer(mutex_);
  std::vector<Packed>& pieces = header ? header_ : body_;
  const std::size_t number = pieces.size();
  pieces.emplace_back();
  pool_.post([this, self = shared_from_this(), owner = std::move(owner), raw, header, number] {
    std::unique_lock lock(mutex_, std::defer_lock);
    try {
      const Bytes zip = compress_piece(codec_, raw);
      Packed piece{.raw_size = raw.size(), .zip_size = zip.size(), .checksum = checksum(raw)};
      lock.lock();
      if (header) {
        piece.zip = zip;
        header_[number] = std::move(piece);
      } else {
        keep_body(number, std::move(piece), zip);
      }
    } catch (...) {
      if (!lock) lock.lock();
      if (!failure_) failure_ = std::current_exception();
    }
    --running_;
    if (running_ == 0 || running_ == max_backlog_ / 2) changed_.notify_all();
  });
  ++running_;
}

// A piece that is done before its turn waits in memory of its own.
void PiecePacker::keep_body(std::size_t number, Packed piece, Bytes zip) {
  if (number != in_file_) piece.zip = zip;
  body_[number] = std::move(piece);
  for (; in_file_ < body_.size() && body_[in_file_].zip_size != 0; ++in_file_) {
    std::string waiting;
    waiting.swap(body_[in_file_].zip);
    file_.append(in_file_ == number ? zip : waiting);
  }
}

const Payload& PiecePacker::finish() {
  std::unique_lock lock(mutex_);
  wait_interruptibly(changed_, lock, [&] { return running_ == 0; });
  if (failure_) std::rethrow_exception(failure_);

  PieceTable table;
  Piece last{.zip_end = frame_header(codec_.kind, 0).size()};
  std::string header;
  for (const std::vector<Packed>* pieces : {&header_, &body_}) {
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
