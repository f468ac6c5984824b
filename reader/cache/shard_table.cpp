#include "reader/cache/shard_table.h"

#include <algorithm>
#include <limits>

#include "base/cgroup.h"
#include "base/random.h"
#include "base/text.h"

namespace mdsio {
namespace {

namespace fs = std::filesystem;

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
  if (!options_.memory_limit) options_.memory_limit = usable_memory() / 4;
  std::vector<fs::path> folders;
  for (StreamShards& stream : streams) {
    add(std::move(stream));
    if (streams_.back().remote) folders.push_back(streams_.back().cache);
  }
  if (folders.empty() || local_decoded_bytes_ > 0) folders.push_back(choose_cache_folder({}));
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
  stream.cache = choose_cache_folder(stream.remote ? stream.cache_folder : fs::path());
  if (!stream.remote) {
    local_decoded_bytes_ += decoded;
  } else if (largest != nullptr && options_.cache_limit) {
    if (const auto need = largest->raw.bytes; need > *options_.cache_limit) {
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
