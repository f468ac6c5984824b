#include "reader/epoch/open_stream.h"

#include <algorithm>
#include <numeric>
#include <typeinfo>
#include <utility>

#include <mdsio/warning.h>

#include "base/executor.h"
#include "base/text.h"
#include "base/wait.h"
#include "format/block_checksums.h"
#include "format/hash.h"
#include "index/columns.h"
#include "index/history.h"
#include "index/index_json.h"
#include "index/raw_sizes.h"
#include "reader/cache/cache_folder.h"
#include "reader/cache/mapping.h"
#include "reader/order/keyed.h"
#include "reader/order/mix.h"
#include "reader/order/settings.h"
#include "reader/shard/advice.h"
#include "reader/shard/shard_file.h"
#include "store/access.h"
#include "store/remote/remote_store.h"

namespace mdsio {
namespace {

constexpr std::size_t kProbedShards = 8;

bool is_same_folder(const Store& store, const std::filesystem::path& folder) {
  const std::optional<std::filesystem::path> path = store.local_path("index.json");
  std::error_code ignored;
  return path && std::filesystem::equivalent(path->parent_path(), folder, ignored);
}

StreamShards open_source(const Stream& stream) {
  if (stream.remote.empty() && stream.local.empty()) {
    throw InvalidArgument("a stream needs a remote or a local folder");
  }
  StreamShards source{.validate_hash = stream.validate_hash};
  source.store =
      (stream.remote.empty() ? Location(stream.local) : stream.remote).open(stream.storage_options);
  std::string split = std::filesystem::path(stream.split).lexically_normal();
  if (split.ends_with('/')) split.pop_back();
  if (split == ".") split.clear();
  if (!split.empty()) {
    if (!is_safe_key(split)) {
      throw InvalidArgument(cat("split is ", quote(stream.split), ", but must be a subfolder"));
    }
    source.store = substore(source.store, split);
  }
  if (!stream.remote.empty() && !stream.local.empty()) {
    const std::filesystem::path cache =
        std::filesystem::absolute(split.empty() ? stream.local : stream.local / split);
    if (!is_same_folder(*source.store, cache)) source.cache_folder = cache;
  }
  return source;
}

// Its other subclasses are answers of a store that was reached, such as NotFound and AccessDenied.
bool is_outage(const StoreError& error) {
  return typeid(error) == typeid(StoreError) || typeid(error) == typeid(net::Throttled);
}

// A folder whose files cannot be mapped is read as a remote one is.
void use_cache_unless_mappable(StreamShards& source) {
  const auto index = source.store->local_path(kIndexName);
  if (!index || !source.cache_folder.empty() || can_map(*index)) return;
  source.cache_folder = choose_cache_folder({}).parent_path();
}

bool was_extended(const IndexState& state) {
  std::size_t commits = 0;
  for (const LogEntry& commit : state.log) {
    if (commit.lineage != state.lineage) continue;
    if (commit.operation == "append" || (commit.operation == "merge" && commits > 0)) return true;
    ++commits;
  }
  return false;
}

}  // namespace

OpenStream::OpenStream(Stream stream)
    : settings_(std::make_shared<const Stream>(std::move(stream))),
      source_(open_source(*settings_)) {
  if (const auto& indices = settings_->indices) {
    subset_ = hash_hex(kDefaultHash, {reinterpret_cast<const char*>(indices->data()),
                                      indices->size() * sizeof(std::uint64_t)});
  }
  try {
    load(std::nullopt);
  } catch (const StoreError& outage) {
    const std::filesystem::path folder = source_.cache_folder;
    std::error_code ignored;
    if (!is_outage(outage) || folder.empty() ||
        !std::filesystem::exists(folder / kIndexName, ignored)) {
      throw;
    }
    try {
      load_local_copy();
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      throw StoreError(cat(outage.what(), ". The local copy cannot stand in: ", error.what()));
    }
    warn(cat(outage.what(), ". Reading the copy in ", printable(url()),
             " instead, which may be out of date"));
  }
  check_indices();
}

void OpenStream::load_local_copy() {
  source_.store = Location(std::exchange(source_.cache_folder, {})).open();
  is_local_copy_ = true;
  load(std::nullopt);
  for (const ShardEntry& shard : *source_.shards) {
    if (shard.samples != 0) ShardFile::in(*source_.store, shard).stat();
  }
}

OpenStream OpenStream::refreshed() const {
  OpenStream stream = *this;
  if (settings_->revision) return stream;
  if (is_local_copy_) return OpenStream(*settings_);  // The remote may be back.
  stream.load(std::nullopt);
  stream.check_indices();
  // If the list stays the same object, the next snapshot keeps the open shards.
  if (stream.version_ == version_ && *stream.source_.shards == *source_.shards)
    stream.source_ = source_;
  return stream;
}

std::optional<OpenStream> OpenStream::at(const DatasetVersion& version) const {
  OpenStream stream = *this;
  if (version == version_) return stream;
  const bool known = version.lineage == version_.lineage && version.samples <= bounds_->back();
  if (!known && !stream.load(version)) return std::nullopt;
  stream.version_ = version;
  if (stream.source_.evolved) stream.find_columns();
  stream.probed_ = std::make_shared<std::atomic<Probed>>();
  stream.revision_ = 0;
  for (const LogEntry& commit : *stream.log_) {
    if (DatasetVersion{commit.lineage, commit.samples} == version)
      stream.revision_ = commit.revision;
  }
  stream.check_indices();
  return stream;
}

bool OpenStream::load(const std::optional<DatasetVersion>& version) {
  Store& store = *source_.store;
  IndexSnapshot snapshot = load_existing(store);
  Index& index = snapshot.index;
  const DatasetVersion newest{index.state.lineage, index.samples()};
  revision_ = settings_->revision.value_or(index.state.revision);
  if (version) {
    version_ = *version;
  } else {
    version_ =
        revision_ == index.state.revision ? newest : version_of_revision(store, index, revision_);
  }
  if (version_.lineage != newest.lineage || version_.samples > newest.samples) {
    std::optional<std::vector<ShardEntry>> shards = shards_at(store, index, version_);
    if (!shards && version) return false;
    if (!shards) {
      throw InvalidArgument(
          cat(url(), ": revision ", revision_, " was replaced, and its files have been collected"));
    }
    index.shards = std::move(*shards);
  }

  std::vector<std::uint64_t> bounds{0};
  bounds.reserve(index.shards.size() + 1);
  for (const ShardEntry& shard : index.shards) {
    // The order and the budgets need every size, so this cannot wait until the shard is read.
    if (shard.samples != 0 && lacks_raw_size(shard)) ShardFile::in(store, shard).check_entry();
    bounds.push_back(bounds.back() + shard.samples);
  }
  if (snapshot.measured != 0 && !store.local_path({})) {
    warn(cat(printable(url()), ": the index lacks the uncompressed size of ", snapshot.measured,
             " shards, so each opening reads from all of them. To store the sizes, run ",
             "`mds compact ", argument_for_writing(url()), " --compression zstd`"));
  }
  use_cache_unless_mappable(source_);
  has_grown_ = was_extended(index.state);
  bounds_ = std::make_shared<const std::vector<std::uint64_t>>(std::move(bounds));
  log_ = std::make_shared<const std::vector<LogEntry>>(std::move(index.state.log));
  source_.shards = std::make_shared<const std::vector<ShardEntry>>(std::move(index.shards));
  source_.lineage = version_.lineage;
  source_.index_file = std::move(snapshot.file);
  probed_ = std::make_shared<std::atomic<Probed>>();
  source_.evolved.reset();
  if (has_evolved(index)) find_columns();
  return true;
}

void OpenStream::find_columns() {
  const std::size_t count = std::ranges::lower_bound(*bounds_, version_.samples) - bounds_->begin();
  try {
    auto found = evolved_columns(std::span(*source_.shards).first(count));
    // If they stay the same object, the next snapshot keeps the open shards.
    if (!source_.evolved || *found != *source_.evolved) source_.evolved = std::move(found);
  } catch (const CorruptData& error) {
    throw CorruptData(cat(printable(url()), ": ", error.what()));
  }
}

void OpenStream::check_indices() const {
  if (!settings_->indices || settings_->indices->empty()) return;
  if (const std::uint64_t last = std::ranges::max(*settings_->indices); last >= version_.samples) {
    throw OutOfRange(cat(url(), ": indices holds ", last, ", but there are only ", version_.samples,
                         " samples"));
  }
}

std::vector<std::uint32_t> OpenStream::shard_sizes(std::uint64_t samples) const {
  const std::vector<std::uint64_t>& bounds = *bounds_;
  std::vector<std::uint32_t> sizes(bounds.size() - 1);
  for (std::size_t i = 0; i < sizes.size() && bounds[i] < samples; ++i) {
    sizes[i] = static_cast<std::uint32_t>(std::min(bounds[i + 1], samples) - bounds[i]);
  }
  return sizes;
}

std::vector<std::uint64_t> OpenStream::shard_bytes(std::uint64_t samples) const {
  const std::vector<std::uint64_t>& bounds = *bounds_;
  std::vector<std::uint64_t> bytes(bounds.size() - 1);
  std::uint64_t sum = 0, largest = 0;
  for (std::size_t i = 0; i < bytes.size() && bounds[i] < samples; ++i) {
    if (bounds[i + 1] >= samples) {
      const std::uint64_t own = std::min(samples - bounds[i], kMaxShardBytes);
      bytes[i] = bounds[i] == 0 ? order::kRunBytes
                                : std::min(order::scale(own, sum, 0, bounds[i]), largest);
    } else if (bounds[i + 1] > bounds[i]) {
      bytes[i] = std::min((*source_.shards)[i].raw.bytes, kMaxShardBytes);
      sum += bytes[i];
      largest = std::max(largest, bytes[i]);
    }
  }
  return bytes;
}

std::uint64_t OpenStream::bytes(std::uint64_t unit) const {
  const std::vector<std::uint64_t> each = shard_bytes(version_.samples);
  const std::uint64_t all = std::accumulate(each.begin(), each.end(), std::uint64_t{1});
  if (!settings_->indices || size() == 0) return all;
  const order::Wide chosen = order::Wide{size()} * std::max(unit, all / version_.samples);
  return static_cast<std::uint64_t>(std::min<order::Wide>(all, chosen));
}

bool OpenStream::is_read_whole() const {
  if (*probed_ == Probed::kNotYet) {
    blocking([&] { *probed_ = probe() ? Probed::kWhole : Probed::kByPieces; });
  }
  return *probed_ == Probed::kWhole;
}

// The index does not say which files have pieces. The last shard is left out, as in shard_bytes().
bool OpenStream::probe() const {
  const bool is_local = source_.store->local_path({}).has_value();
  const bool is_in_place = is_local && source_.cache_folder.empty();
  std::vector<const ShardEntry*> large;
  for (std::size_t i = 0; i + 1 < bounds_->size() && (*bounds_)[i + 1] < version_.samples; ++i) {
    const ShardEntry& shard = (*source_.shards)[i];
    if (shard.raw.bytes <= kLargestReadWhole || (is_in_place && !shard.zip)) continue;
    if (shard.zip ? !may_have_pieces(shard) : !source_.validate_hash.empty()) return true;
    large.push_back(&shard);
  }
  const std::size_t count = std::min(large.size(), kProbedShards);
  std::atomic<bool> is_whole = false;
  parallel_for(count, is_local ? 1 : count, [&](std::size_t i) {
    const ShardEntry& shard = *large[count == 1 ? 0 : i * (large.size() - 1) / (count - 1)];
    const ShardFile file{
        .store = source_.store, .entry = shard, .ignores_ranges = source_.ignores_ranges};
    if ((shard.zip || i == 0) && !file.can_be_read_in_part()) is_whole = true;
  });
  return is_whole;
}

SampleRef OpenStream::locate(std::uint64_t index) const {
  const std::uint64_t stored = settings_->indices ? (*settings_->indices)[index] : index;
  const std::uint32_t shard = order::part_at(*bounds_, stored);
  return {index, shard, static_cast<std::uint32_t>(stored - (*bounds_)[shard])};
}

}  // namespace mdsio
