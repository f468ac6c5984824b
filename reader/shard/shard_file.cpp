#include "reader/shard/shard_file.h"

#include "base/text.h"
#include "format/hash.h"
#include "format/layout.h"

namespace mdsio {
namespace {

// No file of the format is smaller than its contents by more than this.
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

void ShardFile::refuse(std::string_view cause) const {
  throw CorruptData(cat(printable(url()), ": ", cause));
}

void ShardFile::check_size(std::uint64_t size) const {
  if (size != entry.file().bytes) {
    refuse(cat("the file has ", size, " bytes, but the index says ", entry.file().bytes));
  }
}

void ShardFile::check_entry() const {
  if (entry.raw.bytes > kMaxShardBytes || entry.samples > kMaxShardBytes ||
      offset_position(entry.samples + 1) > entry.raw.bytes) {
    refuse(cat("the index gives ", entry.samples, " samples in ", entry.raw.bytes,
               " bytes, which no shard can have"));
  }
  if (entry.zip && entry.raw.bytes / greatest_ratio(codec()) > entry.zip->bytes) {
    refuse(cat("the index says that ", entry.zip->bytes, " bytes decompress to ", entry.raw.bytes,
               ", which they cannot"));
  }
}

void ShardFile::check_hash(const FileRecord& record, std::string_view algorithm,
                           std::string_view hex) const {
  if (const auto expected = record.hashes.find(algorithm); expected != hex) {
    refuse(cat("the ", algorithm, " hash is ", hex, ", but the index says ",
               printable(expected.value_or("nothing"))));
  }
}

}  // namespace mdsio
