#include "index/raw_sizes.h"

#include <algorithm>

#include "base/endian.h"
#include "base/executor.h"
#include "base/wait.h"
#include "format/codec.h"
#include "format/layout.h"
#include "store/access.h"

namespace mdsio {
namespace {

constexpr std::size_t kRemoteThreads = 32;

// What the file says of itself, where its codec has a place for that.
std::optional<std::uint64_t> read_stated_size(Store& store, const FileRecord& file,
                                              Codec::Kind codec) {
  if (codec == Codec::Kind::kGzip && file.bytes >= 4) {
    return load<std::uint32_t>(read_range(store, file.basename, {file.bytes - 4, 4}).data());
  }
  if (codec != Codec::Kind::kZstd && codec != Codec::Kind::kSnappy) return std::nullopt;
  const Range header{0, std::min(file.bytes, kLongestCodecHeader)};
  return size_in_header(codec, read_range(store, file.basename, header).view());
}

std::uint64_t count_decompressed(Store& store, const FileRecord& file, Codec::Kind codec) {
  std::uint64_t size = 0;
  const auto decompressor = make_decompressor(codec, kMaxShardBytes, [&](Bytes raw) {
    check_interrupt();
    size += raw.size();
  });
  store.read(file.basename, {0, file.bytes},
             [&](std::uint64_t /*offset*/, Bytes bytes) { decompressor->write(bytes); });
  decompressor->finish();
  return size;
}

std::uint64_t measure(Store& store, const ShardEntry& shard) {
  const Codec::Kind codec = Codec::parse(shard.config->compression).kind;
  try {
    const auto stated = read_stated_size(store, *shard.zip, codec);
    return stated ? *stated : count_decompressed(store, *shard.zip, codec);
  } catch (const NotFound&) {
    // Mosaic decompresses a folder's shards.
    const auto raw = store.local_path({}) ? store.stat(shard.raw.basename) : std::nullopt;
    return raw ? raw->size : 0;
  } catch (const CorruptData&) {
    return 0;
  }
}

}  // namespace

std::size_t measure_raw_sizes(Store& store, std::span<ShardEntry> shards) {
  std::vector<ShardEntry*> lacking;
  for (ShardEntry& shard : shards) {
    if (lacks_raw_size(shard)) lacking.push_back(&shard);
  }
  if (lacking.empty()) return 0;
  const std::size_t threads = store.local_path({}) ? default_threads() : kRemoteThreads;
  parallel_for(lacking.size(), threads, [&](std::size_t i) {
    ShardEntry& shard = *lacking[i];
    const std::uint64_t size = measure(store, shard);
    if (size >= offset_position(shard.samples + 1) && size <= kMaxShardBytes)
      shard.raw.bytes = size;
  });
  return lacking.size();
}

}  // namespace mdsio
