#include "reader/shard/shard_file.h"

#include <algorithm>

#include "base/text.h"
#include "format/hash.h"
#include "format/layout.h"
#include "index/raw_sizes.h"
#include "store/access.h"

namespace mdsio {
namespace {

// The highest compression ratio that the codec can reach.
std::uint64_t greatest_ratio(Codec::Kind codec) {
  switch (codec) {
    case Codec::Kind::kSnappy:
      return 32;
    case Codec::Kind::kLz4:
      return 256;
    case Codec::Kind::kGzip:
      return 1032;
    case Codec::Kind::kZstd:
      return 32768;
    default:
      return kMaxShardBytes;
  }
}

}  // namespace

bool has_hash(const ShardEntry& shard) {
  return !known_hashes(shard.file().hashes).empty() || !known_hashes(shard.raw.hashes).empty();
}

bool may_have_pieces(const ShardEntry& shard) {
  if (!shard.zip) return false;
  const Codec::Kind codec = Codec::parse(shard.config->compression).kind;
  return codec == Codec::Kind::kZstd || codec == Codec::Kind::kLz4;
}

ShardFile ShardFile::in(Store& store, const ShardEntry& entry) {
  ShardFile file{.store = {std::shared_ptr<void>(), &store}, .entry = entry};
  file.prefer_existing();
  return file;
}

void ShardFile::prefer_existing() {
  if (entry.zip && store->local_path({}) && !store->stat(entry.zip->basename) &&
      store->stat(entry.raw.basename)) {
    entry.zip.reset();
  }
}

Codec::Kind ShardFile::codec() const {
  return entry.zip ? Codec::parse(entry.config->compression).kind : Codec::Kind::kNone;
}

std::string ShardFile::hash_for(const FileRecord& record) const {
  if (record.hashes.find(validate_hash)) return validate_hash;
  const std::vector<std::string> known = known_hashes(record.hashes);
  return known.empty() ? "" : known.front();
}

void ShardFile::read(Range range, const Store::ReadSink& sink) const {
  if (remote) ++stats->requests;
  store->read(entry.file().basename, range, [&](std::uint64_t offset, Bytes bytes) {
    if (remote) stats->bytes_fetched += bytes.size();
    sink(offset, bytes);
  });
}

ObjectInfo ShardFile::stat() const {
  if (remote) ++stats->requests;
  const auto info = store->stat(entry.file().basename);
  if (!info) throw NotFound(cat(printable(url()), ": the shard is missing"));
  check_size(info->size);
  return *info;
}

Range ShardFile::trailer() const {
  const std::uint64_t size = entry.file().bytes;
  const std::uint64_t length = std::min(size, piece_table_bound(entry.raw.bytes));
  return {size - length, length};
}

bool ShardFile::can_be_read_in_part() const {
  struct WholeFileSent : std::exception {};
  const Range range = trailer();
  std::string tail;
  try {
    read(range, [&](std::uint64_t offset, Bytes bytes) {
      if (offset < range.offset) throw WholeFileSent();
      tail += bytes;
    });
  } catch (const WholeFileSent&) {
    *ignores_ranges = true;
    return false;
  } catch (const NotFound&) {
    // Mosaic has left only the decompressed file, or else reading the shard reports it.
    return !entry.zip;
  }
  return !entry.zip || parse_piece_table(codec(), tail, entry.zip->bytes, entry.raw.bytes);
}

std::optional<PieceTable> ShardFile::read_piece_table() const {
  if (!may_have_pieces()) return std::nullopt;
  const Buffer tail = read_range(*store, entry.zip->basename, trailer());
  return parse_piece_table(codec(), tail.view(), entry.zip->bytes, entry.raw.bytes);
}

void ShardFile::throw_damaged(std::string_view cause) const {
  throw Damaged(cat(printable(url()), ": the shard is damaged: ", cause));
}

void ShardFile::check_entry() const {
  if (lacks_raw_size(entry)) {
    stat();
    throw_damaged("neither the index nor the file gives a possible uncompressed size");
  }
  if (entry.raw.bytes > kMaxShardBytes || entry.samples > kMaxShardBytes ||
      offset_position(entry.samples + 1) > entry.raw.bytes) {
    throw_damaged(cat("the index gives ", entry.samples, " samples in ", entry.raw.bytes,
                      " bytes, which no shard can have"));
  }
  if (entry.zip && entry.raw.bytes / greatest_ratio(codec()) > entry.zip->bytes) {
    throw_damaged(cat("the index says that ", entry.zip->bytes, " bytes decompress to ",
                      entry.raw.bytes, ", which they cannot"));
  }
}

void ShardFile::check_size(std::uint64_t size) const {
  if (size != entry.file().bytes) {
    throw_damaged(cat("it has ", size, " bytes, but the index says ", entry.file().bytes));
  }
}

void ShardFile::check_hash(Bytes shard) const {
  MultiHasher hasher({hash_for(entry.raw)});
  hasher.update(shard);
  with_context([&] { hasher.check(entry.raw.hashes); });
}

void ShardFile::check_piece(const Piece& piece, Bytes raw) const {
  if (checksum(raw) != piece.checksum) {
    throw_damaged(cat("its piece at byte ", piece.zip_begin, " fails its checksum"));
  }
}

}  // namespace mdsio
