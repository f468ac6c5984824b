#include "reader/shard/scan.h"

#include <algorithm>

#include "base/executor.h"
#include "base/text.h"
#include "base/wait.h"
#include "format/codec.h"
#include "format/hash.h"
#include "format/layout.h"
#include "store/access.h"

namespace mdsio {
namespace {

std::vector<std::string> hashes_to_check(const FileRecord& file, HashCheck check) {
  auto names = known_hashes(file.hashes);
  if (check == HashCheck::kQuickest && !names.empty()) names.resize(1);
  return names;
}

void check_size(std::uint64_t size, const FileRecord& file, std::string_view verb) {
  if (size != file.bytes) {
    throw CorruptData(cat("it ", verb, ' ', size, " bytes, but the index says ", file.bytes));
  }
}

// In a shard without a hash, the checksums of its pieces can still show damage.
class PieceChecksums {
 public:
  PieceChecksums(Store& store, const ShardEntry& shard) {
    if (!has_hash(shard)) table_ = read_piece_table(store, shard).value_or(PieceTable());
  }

  void write(Bytes raw) {
    for (; next_ < table_.size(); ++next_) {
      const Piece& piece = table_[next_];
      const std::size_t size = piece.raw_end - piece.raw_begin;
      const Bytes more = raw.substr(0, size - held_.size());
      raw.remove_prefix(more.size());
      held_.append(more);
      if (held_.size() < size) return;
      if (checksum(held_.view()) != piece.checksum) {
        throw CorruptData(cat("its piece at byte ", piece.zip_begin, " fails its checksum"));
      }
      held_.resize(0);
    }
  }

 private:
  PieceTable table_;
  std::size_t next_ = 0;
  Buffer held_;
};

}  // namespace

bool has_hash(const ShardEntry& shard) {
  return !known_hashes(shard.file().hashes).empty() || !known_hashes(shard.raw.hashes).empty();
}

void scan_shard(Store& store, const ShardEntry& shard, const ByteSink& on_sample, HashCheck hashes,
                const ByteSink& on_stored) {
  const FileRecord& file = shard.file();
  if (shard.zip && store.local_path({}) && store.stat(shard.raw.basename) &&
      !store.stat(file.basename)) {
    return scan_shard(store, decompressed(shard), on_sample, hashes, on_stored);
  }
  try {
    MultiHasher file_hasher(hashes_to_check(file, hashes));
    MultiHasher raw_hasher(shard.zip ? hashes_to_check(shard.raw, hashes)
                                     : std::vector<std::string>());
    PieceChecksums pieces(store, shard);
    ShardScanner scanner(shard.samples, on_sample);
    std::uint64_t file_size = 0;
    std::uint64_t raw_size = 0;
    const auto decompressor = make_decompressor(Codec::parse(shard.config->compression).kind,
                                                shard.raw.bytes, [&](Bytes raw) {
                                                  raw_size += raw.size();
                                                  raw_hasher.update(raw);
                                                  pieces.write(raw);
                                                  scanner.write(raw);
                                                });
    store.read(file.basename, {}, [&](std::uint64_t /*offset*/, Bytes bytes) {
      check_interrupt();
      file_size += bytes.size();
      if (file_size > file.bytes) {
        throw CorruptData(cat("it has more than the ", file.bytes, " bytes that the index says"));
      }
      file_hasher.update(bytes);
      if (on_stored) on_stored(bytes);
      decompressor->write(bytes);
    });
    check_size(file_size, file, "has");
    file_hasher.check(file.hashes);
    decompressor->finish();
    check_size(raw_size, shard.raw, "decompresses to");
    raw_hasher.check(shard.raw.hashes);
    scanner.finish();
  } catch (const CorruptData& error) {
    throw CorruptData(cat(store.url(file.basename), ": the shard is damaged: ", error.what()));
  }
}

ShardEntry decompressed(ShardEntry shard) {
  auto config = std::make_shared<ShardConfig>(*shard.config);
  config->compression.clear();
  shard.config = std::move(config);
  shard.zip.reset();
  return shard;
}

std::optional<PieceTable> read_piece_table(Store& store, const ShardEntry& shard) {
  const Codec::Kind kind = Codec::parse(shard.config->compression).kind;
  if (kind != Codec::Kind::kZstd && kind != Codec::Kind::kLz4) return std::nullopt;
  const FileRecord& file = shard.file();
  const auto length = std::min(file.bytes, piece_table_bound(shard.raw.bytes));
  const Buffer tail = read_range(store, file.basename, {file.bytes - length, length});
  return parse_piece_table(kind, tail.view(), file.bytes, shard.raw.bytes);
}

std::size_t scan_threads(const Store& store) {
  // A service is waited for, so more threads than cores pay.
  return std::clamp<std::size_t>(default_threads(), store.local_path({}) ? 1 : 8, 32);
}

}  // namespace mdsio
