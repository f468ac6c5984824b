#include "reader/cache/shard_table.h"

#include <algorithm>
#include <limits>

#include "base/cgroup.h"
#include "base/random.h"
#include "base/text.h"
#include "reader/order/mix.h"
#include "reader/shard/added_columns.h"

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

std::vector<std::uint64_t> bounds_of(const std::vector<ShardEntry>& shards) {
  std::vector<std::uint64_t> bounds{0};
  bounds.reserve(shards.size() + 1);
  for (const ShardEntry& shard : shards) bounds.push_back(bounds.back() + shard.samples);
  return bounds;
}

}  // namespace

ShardTable::ShardTable(std::vector<StreamShards> streams, ReadOptions options)
    : options_(std::move(options)), token_(random_token(32)) {
  if (!options_.memory_limit) options_.memory_limit = usable_memory() / 4;
  std::vector<fs::path> folders;
  for (StreamShards& stream : streams) {
    add(std::move(stream), streams_.size());
    if (streams_.back().remote) folders.push_back(streams_.back().cache);
  }
  for (std::uint32_t number = 0; number < streams.size(); ++number) add_groups(number);
  if (folders.empty() || local_decoded_bytes_ > 0) folders.push_back(choose_cache_folder({}));
  cache_.emplace(std::move(folders), options_.cache_limit);
}

void ShardTable::add_groups(std::uint32_t number) {
  const StreamShards own = streams_[number];
  if (!own.added) return;
  has_added_columns_ = true;
  streams_[number].bounds = bounds_of(*own.shards);
  if (own.added->reads_own()) streams_[number].parts.push_back(number);
  for (const AddedColumns::Group& group : own.added->groups()) {
    streams_[number].parts.push_back(streams_.size());
    // No index has its id as a lineage, so no shard is taken for the successor of its last.
    add({.store = own.store,
         .shards = group.shards,
         .lineage = group.id,
         .cache_folder = own.cache_folder,
         .ignores_ranges = own.ignores_ranges},
        number);
    streams_.back().bounds = bounds_of(*group.shards);
  }
}

void ShardTable::add(StreamShards shards, std::uint32_t number) {
  Stream& stream = streams_.emplace_back(Stream{std::move(shards), number});
  stream.first_shard = size_;
  size_ += stream.shards->size();
  if (size_ > std::numeric_limits<std::uint32_t>::max()) {
    throw InvalidArgument("the streams have more than 4,294,967,295 shards");
  }
  stream.remote = is_remote(stream);

  const ShardEntry* largest = nullptr;
  std::uint64_t decoded = 0;
  for (const ShardEntry& shard : *stream.shards) {
    if (shard.samples == 0 || (stream.added && !stream.added->reads_own())) continue;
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

void ShardTable::find_parts(const SampleRef& ref, std::vector<SampleRef>& parts) const {
  const Stream& own = stream_of(ref.shard);
  if (own.parts.empty()) return parts.push_back(ref);
  const std::uint64_t number = own.bounds[ref.shard - own.first_shard] + ref.sample;
  for (const std::uint32_t part : own.parts) {
    const Stream& stream = streams_[part];
    if (&stream == &own) {
      parts.push_back(ref);
      continue;
    }
    if (number >= stream.bounds.back()) {
      throw OutOfRange(cat(describe(ref), " has no added columns yet"));
    }
    const std::uint32_t shard = order::part_at(stream.bounds, number);
    parts.push_back({ref.index, stream.first_shard + shard,
                     static_cast<std::uint32_t>(number - stream.bounds[shard])});
  }
}

std::vector<ShardRange> ShardTable::find_parts(const std::vector<ShardRange>& ranges) const {
  std::vector<ShardRange> parts;
  for (const ShardRange& range : ranges) {
    const Stream& own = stream_of(range.shard);
    if (own.parts.empty() || own.parts.front() == own.number) parts.push_back(range);
    for (const std::uint32_t part : own.parts) {
      if (part == own.number) continue;
      const Stream& group = streams_[part];
      const std::uint64_t first = own.bounds[range.shard - own.first_shard];
      const std::uint64_t end = std::min(first + range.end, group.bounds.back());
      for (std::uint64_t at = first + range.begin; at < end;) {
        const std::uint32_t shard = order::part_at(group.bounds, at);
        const auto within = [&](std::uint64_t number) {
          return static_cast<std::uint32_t>(
              std::clamp(number, group.bounds[shard], group.bounds[shard + 1]) -
              group.bounds[shard]);
        };
        parts.push_back({group.first_shard + shard, within(at), within(end),
                         within(first + range.continues_to)});
        at = group.bounds[shard + 1];
      }
    }
  }
  return parts;
}

std::uint64_t ShardTable::bytes_per_sample(std::uint32_t shard) const {
  const Stream& stream = stream_of(shard);
  const ShardEntry& entry = (*stream.shards)[shard - stream.first_shard];
  const std::uint64_t own = entry.raw.bytes / std::max<std::uint64_t>(entry.samples, 1);
  if (!stream.added) return own;
  return (stream.added->reads_own() ? own : 0) +
         static_cast<std::uint64_t>(stream.added->bytes_per_sample());
}

std::string ShardTable::describe(const SampleRef& ref) const {
  const std::string url = stream_of(ref.shard).store->url((*this)[ref.shard].file().basename);
  return cat(printable(url), ": sample ", ref.sample);
}

}  // namespace mdsio
