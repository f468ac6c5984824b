// The file:
//   "MDSC" | u32 version | u32 block size | u32 length of the hashes
//   u64 size of the shard | u64 its samples
//   for each hash: u8 length | algorithm | u8 length | hex digits
//   for each block: u32 sum
//   u64 checksum of all the above
#include "format/block_checksums.h"

#include <algorithm>
#include <bit>

#include <mdsio/error.h>

#include "base/endian.h"
#include "base/text.h"
#include "format/hash.h"

namespace mdsio {
namespace {

constexpr Bytes kSumsMagic = "MDSC";
constexpr std::uint32_t kSumsVersion = 1;
constexpr std::size_t kSumsHeaderSize = 32;
constexpr std::size_t kSumsFooterSize = 8;
constexpr std::size_t kMaxHashesSize = 4096;  // Every known hash at once takes half of it.
constexpr std::uint32_t kSmallestBlock = 4 << 10;
constexpr std::uint32_t kLargestBlock = 128 << 10;

std::uint32_t sum_of(Bytes block) { return static_cast<std::uint32_t>(checksum(block)); }

std::uint64_t count_blocks(std::uint64_t bytes, std::uint32_t block_size) {
  return bytes / block_size + (bytes % block_size != 0 ? 1 : 0);
}

[[noreturn]] void throw_bad_block(std::uint64_t offset) {
  throw CorruptData(cat("its block at byte ", offset, " fails its checksum"));
}

// Every version starts with the magic and ends with a checksum, so a damaged version number is not
// mistaken for a newer one.
bool is_intact(Bytes file) {
  return file.size() >= kSumsMagic.size() + sizeof kSumsVersion + kSumsFooterSize &&
         file.starts_with(kSumsMagic) &&
         checksum(file.substr(0, file.size() - kSumsFooterSize)) ==
             load<std::uint64_t>(file.end() - kSumsFooterSize);
}

std::uint32_t version_of(Bytes file) { return load<std::uint32_t>(&file[kSumsMagic.size()]); }

void append_field(std::string& out, std::string_view field) {
  field = field.substr(0, 255);
  out += static_cast<char>(field.size());
  out += field;
}

Bytes take_sized_field(Bytes& fields) {
  if (fields.empty() || static_cast<unsigned char>(fields.front()) >= fields.size()) {
    throw CorruptData("its list of hashes is cut short");
  }
  const Bytes field = fields.substr(1, static_cast<unsigned char>(fields.front()));
  fields.remove_prefix(1 + field.size());
  return field;
}

bool hashes_agree(Bytes fields, const Digests& expected) {
  bool agree = true;
  while (!fields.empty()) {
    const Bytes algorithm = take_sized_field(fields);
    const Bytes hex = take_sized_field(fields);
    agree &= expected.find(algorithm).value_or(hex) == hex;
  }
  return agree;
}

}  // namespace

bool needs_block_checksums(const ShardEntry& shard) {
  return !shard.zip &&
         (shard.raw.bytes > kLargestReadWhole || known_hashes(shard.raw.hashes).empty());
}

std::string block_checksums_name(const ShardEntry& shard) {
  return cat(shard.raw.basename, kChecksumsSuffix);
}

std::uint64_t block_checksums_bound(const ShardEntry& shard) {
  return kSumsHeaderSize + kMaxHashesSize + 4 * count_blocks(shard.raw.bytes, kSmallestBlock) +
         kSumsFooterSize;
}

void BlockChecksums::check(std::uint64_t offset, Bytes bytes) const {
  for (std::size_t at = 0; at < bytes.size(); at += block_size) {
    const std::uint64_t block = (offset + at) / block_size;
    if (block >= sums.size() || sum_of(bytes.substr(at, block_size)) != sums[block]) {
      throw_bad_block(offset + at);
    }
  }
}

void BlockChecksums::check(const BlockChecksums& actual) const {
  if (sums == actual.sums) return;
  const std::uint64_t block = std::ranges::mismatch(sums, actual.sums).in1 - sums.begin();
  throw_bad_block(block * block_size);
}

void BlockChecksumsBuilder::update(Bytes bytes) {
  while (!bytes.empty()) {
    const Bytes part = bytes.substr(0, result_.block_size - partial_.size());
    bytes.remove_prefix(part.size());
    const Bytes block = part.size() == result_.block_size ? part : Bytes(partial_ += part);
    if (block.size() < result_.block_size) return;
    result_.sums.push_back(sum_of(block));
    partial_.clear();
  }
}

BlockChecksums BlockChecksumsBuilder::finish() {
  if (!partial_.empty()) result_.sums.push_back(sum_of(partial_));
  return std::move(result_);
}

std::string serialize_block_checksums(const BlockChecksums& checksums, const ShardEntry& shard) {
  std::string hashes;
  for (const std::string& algorithm : known_hashes(shard.raw.hashes)) {
    append_field(hashes, algorithm);
    append_field(hashes, shard.raw.hashes.find(algorithm).value_or(""));
  }
  std::string file(kSumsMagic);
  append_le(file, kSumsVersion);
  append_le(file, checksums.block_size);
  append_le(file, static_cast<std::uint32_t>(hashes.size()));
  append_le(file, shard.raw.bytes);
  append_le(file, shard.samples);
  file += hashes;
  for (const std::uint32_t sum : checksums.sums) append_le(file, sum);
  append_le(file, checksum(file));
  return file;
}

bool is_newer_block_checksums(Bytes file) {
  return is_intact(file) && version_of(file) > kSumsVersion;
}

std::optional<BlockChecksums> parse_block_checksums(Bytes file, const ShardEntry& shard) {
  if (!is_intact(file)) throw CorruptData("it fails its own checksum");
  if (version_of(file) > kSumsVersion) return std::nullopt;
  if (version_of(file) != kSumsVersion || file.size() < kSumsHeaderSize + kSumsFooterSize) {
    throw CorruptData("its header is not valid");
  }
  const auto block_size = load<std::uint32_t>(&file[8]);
  const auto hashes_size = load<std::uint32_t>(&file[12]);
  const auto bytes = load<std::uint64_t>(&file[16]);
  const auto samples = load<std::uint64_t>(&file[24]);
  if (!std::has_single_bit(block_size) || block_size < kSmallestBlock ||
      block_size > kLargestBlock) {
    throw CorruptData(cat("its block size is ", block_size));
  }
  const std::uint64_t blocks = count_blocks(bytes, block_size);
  if (hashes_size > kMaxHashesSize ||
      file.size() != kSumsHeaderSize + hashes_size + 4 * blocks + kSumsFooterSize) {
    throw CorruptData("its length does not agree with its header");
  }
  if (!hashes_agree(file.substr(kSumsHeaderSize, hashes_size), shard.raw.hashes) ||
      bytes != shard.raw.bytes || samples != shard.samples) {
    return std::nullopt;
  }
  BlockChecksums result{block_size, std::vector<std::uint32_t>(blocks)};
  for (std::size_t i = 0; i < blocks; ++i) {
    result.sums[i] = load<std::uint32_t>(&file[kSumsHeaderSize + hashes_size + 4 * i]);
  }
  return result;
}

}  // namespace mdsio
