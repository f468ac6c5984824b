#include "reader/cache/shard_table.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>

#include "base/random.h"
#include "base/text.h"

namespace mdsio {
namespace {

namespace fs = std::filesystem;

std::uint64_t machine_memory() {
  auto bytes = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (std::uint64_t limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

bool is_remote(const StreamShards& stream) {
  const auto index = stream.store->local_path("index.json");
  if (!index) return true;
  std::error_code ignored;
  return !stream.cache_folder.empty() &&
         !fs::equivalent(index->parent_path(), stream.cache_folder, ignored);
}

void require_hash(const StreamShards& stream, const ShardEntry& shard) {
  if (stream.validate_hash.empty() || shard.raw.hashes.find(stream.validate_hash)) return;
  std::string names;
  for (const auto& [name, hex] : shard.raw.hashes.list()) {
    names += cat(names.empty() ? "" : ", ", printable(name));
  }
  throw InvalidArgument(cat("validate_hash is ", quote(stream.validate_hash),
                            ", but the index has ", names.empty() ? "no hash" : cat("only ", names),
                            " for ", printable(stream.store->url(shard.file().basename))));
}

}  // namespace

ShardTable::ShardTable(std::vector<StreamShards> streams, ReadOptions options)
    : options_(std::move(options)), token_(random_token(32)) {
  if (!options_.memory_limit) options_.memory_limit = machine_memory() / 8;
  std::vector<fs::path> folders;
  for (StreamShards& stream : streams) {
    add(std::move(stream));
    if (!streams_.back().cache.empty()) folders.push_back(streams_.back().cache);
  }
  cache_.emplace(std::move(folders), options_.cache_limit);
}

void ShardTable::add(StreamShards shards) {
  Stream& stream = streams_.emplace_back(Stream{std::move(shards)});
  stream.first_shard = size_;
  size_ += stream.shards->size();
  if (size_ > std::numeric_limits<std::uint32_t>::max()) {
    throw InvalidArgument("the streams have more than 4,294,967,295 shards");
  }
  stream.remote = is_remote(stream);

  const ShardEntry* largest = nullptr;
  std::uint64_t decoded = 0;
  for (const ShardEntry& shard : *stream.shards) {
    if (shard.samples == 0) continue;
    require_hash(stream, shard);
    if (shard.zip) decoded += shard.raw.bytes;
    if (!shard.zip && !stream.remote) mapped_bytes_ += shard.raw.bytes;
    if (largest == nullptr || shard.raw.bytes > largest->raw.bytes) largest = &shard;
  }
  if (stream.remote || decoded != 0) {
    stream.cache = choose_cache_folder(stream.remote ? stream.cache_folder : fs::path());
  }
  if (!stream.remote) {
    local_decoded_bytes_ += decoded;
  } else if (largest != nullptr && options_.cache_limit) {
    if (const auto need = CacheLayout(*largest).file_size; need > *options_.cache_limit) {
      throw InvalidArgument(cat("cache_limit is ", *options_.cache_limit, " bytes, but the shard ",
                                printable(stream.store->url(largest->file().basename)), " takes ",
                                need, " uncompressed. Raise cache_limit to ", format_size(4 * need),
                                " or more, which holds four such shards."));
    }
  }
}

std::uint32_t ShardTable::stream_number(std::uint32_t shard) const {
  if (shard >= size_) throw OutOfRange(cat("there is no shard ", shard, " among ", size_));
  return std::ranges::upper_bound(streams_, shard, {}, &Stream::first_shard) - streams_.begin() - 1;
}

const ShardEntry& ShardTable::operator[](std::uint32_t shard) const {
  const Stream& stream = stream_of(shard);
  return (*stream.shards)[shard - stream.first_shard];
}

std::string ShardTable::describe(const SampleRef& ref) const {
  const std::string url = stream_of(ref.shard).store->url((*this)[ref.shard].file().basename);
  return cat(printable(url), ": sample ", ref.sample);
}

}  // namespace mdsio
