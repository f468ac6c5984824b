// Collects whole pieces from bytes that arrive in stretches of any size. Not thread-safe.
#pragma once

#include <span>

#include "format/pieces.h"

namespace mdsio {

class PieceAssembler {
 public:
  /// Whether the bytes are those of the stored file or of the decompressed shard.
  enum class Input { kStored, kRaw };

  /// `pieces` follow each other in the file, and must outlive this. A piece that arrives in several
  /// stretches is put together in `scratch`.
  PieceAssembler(std::span<const Piece> pieces, Input input, Buffer& scratch)
      : pending_(pieces), input_(input), scratch_(scratch) {
    scratch_.resize(0);
  }

  /// Takes the `bytes` that stand at `offset`, and calls `on_piece(piece, its_bytes)` for each
  /// piece that they complete. Bytes outside the pieces are ignored.
  template <class OnPiece>
  void write(std::uint64_t offset, Bytes bytes, OnPiece on_piece) {
    for (; !pending_.empty(); pending_ = pending_.subspan(1)) {
      const Piece& piece = pending_.front();
      const std::uint64_t begin = input_ == Input::kRaw ? piece.raw_begin : piece.zip_begin;
      const std::uint64_t end = input_ == Input::kRaw ? piece.raw_end : piece.zip_end;
      const std::uint64_t wanted = begin + scratch_.size();
      if (wanted < offset || wanted - offset >= bytes.size()) return;
      Bytes whole = bytes.substr(wanted - offset, end - wanted);
      if (whole.size() < end - begin) {
        scratch_.append(whole);
        if (scratch_.size() < end - begin) return;
        whole = scratch_.view();
      }
      on_piece(piece, whole);
      scratch_.resize(0);
    }
  }

  bool is_done() const { return pending_.empty(); }

 private:
  std::span<const Piece> pending_;
  Input input_;
  Buffer& scratch_;
};

}  // namespace mdsio
