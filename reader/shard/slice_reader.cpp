#include "reader/shard/slice_reader.h"

#include <fcntl.h>

#include "base/endian.h"
#include "base/text.h"
#include "store/access.h"

namespace mdsio {
namespace {

/// Fills `raw` from the slices that `entries` describe. `stored` begins at `begin` in their piece.
void decompress_slices(const ShardFile& file, const Piece& piece, Bytes entries, Bytes stored,
                       std::uint32_t begin, std::span<char> raw) {
  const Codec::Kind codec = file.codec();
  for (; !raw.empty(); entries.remove_prefix(kSliceEntrySize)) {
    const auto end = load<std::uint32_t>(entries.data()), sum = load<std::uint32_t>(&entries[4]);
    const Bytes zip = stored.substr(0, end - std::exchange(begin, end));
    const std::span<char> out = raw.first(std::min<std::size_t>(piece.slice_size, raw.size()));
    if (!decompress_slice(codec, sum, zip, out)) {
      file.throw_damaged(cat("a slice of its piece at byte ", piece.zip_begin, " cannot be read"));
    }
    stored.remove_prefix(zip.size());
    raw = raw.subspan(out.size());
  }
}

}  // namespace

SliceReader::SliceReader(const ShardLayout& layout) : layout_(layout) {
  const ShardFile& file = layout.file();
  if (file.remote) return;
  local_.emplace(file.store->local_path(file.entry.file().basename).value(), O_RDONLY | O_NONBLOCK);
  posix_fadvise(local_->fd(), 0, 0, POSIX_FADV_RANDOM);
}

void SliceReader::read(Range range, Buffer& out) const {
  const ShardFile& file = layout_.file();
  if (local_) {
    out.resize(range.length);
    if (local_->read_at(range.offset, {out.data(), out.size()}) < range.length)
      file.throw_damaged("it is cut short");
    return;
  }
  ++file.stats->requests;
  out = read_range(*file.store, file.entry.file().basename, range);
  file.stats->bytes_fetched += out.size();
}

void SliceReader::load(const Piece& piece, std::uint64_t begin, std::uint64_t end) {
  const ShardFile& file = layout_.file();
  const std::uint64_t first = (begin - piece.raw_begin) / piece.slice_size;
  const std::uint64_t count = (end - 1 - piece.raw_begin) / piece.slice_size + 1 - first;
  // The entry before says where the first slice begins.
  const std::uint64_t before = first > 0 ? kSliceEntrySize : 0;
  read({slices_position(file.codec(), layout_.pieces()) +
            (piece.first_slice + first) * kSliceEntrySize - before,
        before + count * kSliceEntrySize},
       entries_);
  const std::uint32_t zip_begin = first > 0 ? mdsio::load<std::uint32_t>(entries_.data()) : 0;
  const auto zip_end = mdsio::load<std::uint32_t>(entries_.view().end() - kSliceEntrySize);
  if (zip_begin >= zip_end || zip_end > piece.zip_end - piece.zip_begin) {
    file.throw_damaged("its table of slices is wrong");
  }
  read({piece.zip_begin + zip_begin, zip_end - zip_begin}, stored_);
  raw_begin_ = piece.raw_begin + first * piece.slice_size;
  raw_.resize(std::min(count * piece.slice_size, piece.raw_end - raw_begin_));
  decompress_slices(file, piece, entries_.view().substr(before), stored_.view(), zip_begin,
                    {raw_.data(), raw_.size()});
  file.stats->bytes_decoded += raw_.size();
}

void SliceReader::append(std::uint64_t begin, std::uint64_t end, Buffer& out) {
  while (begin < end) {
    if (begin - raw_begin_ >= raw_.size()) {
      const Piece& piece = layout_.pieces()[layout_.piece_at(begin)];
      load(piece, begin, std::min(end, piece.raw_end));
    }
    const Bytes part = raw_.view().substr(begin - raw_begin_, end - begin);
    out.append(part);
    begin += part.size();
  }
}

void check_slices(const ShardFile& file, const Piece& piece, Bytes entries, Bytes zip) {
  Buffer raw(piece.raw_end - piece.raw_begin);
  decompress_slices(file, piece, entries.substr(piece.first_slice * kSliceEntrySize), zip, 0,
                    {raw.data(), raw.size()});
}

}  // namespace mdsio
