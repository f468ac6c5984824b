#include "reader/epoch/open_stream.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <typeinfo>
#include <utility>

#include <mdsio/warning.h>

#include "base/executor.h"
#include "base/text.h"
#include "base/wait.h"
#include "format/block_checksums.h"
#include "format/hash.h"
#include "index/column_groups.h"
#include "index/columns.h"
#include "index/index_json.h"
#include "index/raw_sizes.h"
#include "index/revisions.h"
#include "reader/cache/cache_folder.h"
#include "reader/cache/mapping.h"
#include "reader/order/keyed.h"
#include "reader/order/mix.h"
#include "reader/order/settings.h"
#include "reader/shard/added_columns.h"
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

OpenStream::OpenStream(Stream stream, std::vector<std::string> columns)
    : settings_(std::make_shared<const Stream>(std::move(stream))),
      columns_(std::move(columns)),
      source_(open_source(*settings_)) {
  if (settings_->indices && !settings_->view.empty()) {
    throw InvalidArgument("give a stream indices or a view, not both");
  }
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

OpenStream::OpenStream(Stream stream, std::shared_ptr<const DatasetOptions> options)
    : OpenStream(std::move(stream), options->columns) {
  options_ = std::move(options);
  count_rows(true);
}

void OpenStream::count_rows(bool anew) {
  if (!options_ || !options_->pack) return;
  if (settings_->indices) {
    throw InvalidArgument(cat(printable(url()), ": a stream with indices cannot be packed; store ",
                              "them as a view with make_view, and read that"));
  }
  if (anew) {
    packed_ = std::make_shared<const PackedStream>(
        TokenColumn(*options_->pack, source_, version_.samples, view_, version_.view),
        ReadOptions{.cache_limit = options_->cache_limit, .columns = columns_}, settings_->view,
        [&] { return is_read_whole(); });
  }
  rows_ = tokens_ = 0;
  for (const PackedShard& shard : packed_->shards(0, size())) {
    rows_ += shard.rows;
    tokens_ += shard.tokens;
  }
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
  if (settings_->revision || !settings_->tag.empty()) return stream;
  if (is_local_copy_) {  // The remote may be back.
    return options_ ? OpenStream(*settings_, options_) : OpenStream(*settings_, columns_);
  }
  stream.load(std::nullopt);
  stream.check_indices();
  // If the list stays the same object, the next snapshot keeps the open shards.
  if (stream.version_ == version_ && *stream.source_.shards == *source_.shards) {
    stream.source_ = source_;
  } else {
    stream.count_rows(true);
  }
  return stream;
}

std::optional<OpenStream> OpenStream::at(const StreamVersion& version) const {
  OpenStream stream = *this;
  stream.version_.scale = version.scale;
  const bool is_within = version.lineage == version_.lineage &&
                         version.samples <= version_.samples && version.view == version_.view &&
                         (!version.groups || version.groups == version_.groups);
  if (is_within && version.samples == version_.samples) return stream;
  if (is_within) {
    stream.version_.samples = version.samples;
    if (stream.source_.evolved) stream.find_columns();
    if (view_) {
      ViewTable table = view_->table();
      blocking([&] { truncate(*source_.store, table, version.samples); });
      stream.view_ = std::make_shared<const OpenView>(source_.store, std::move(table));
    }
  } else if (!stream.load(version)) {
    return std::nullopt;
  }
  stream.probed_ = std::make_shared<std::atomic<Probed>>();
  stream.revision_ = 0;
  for (const LogEntry& commit : *stream.log_) {
    if (commit.lineage == version.lineage && commit.samples == version.samples)
      stream.revision_ = commit.revision;
  }
  stream.check_indices();
  stream.count_rows(!is_within);
  return stream;
}

bool OpenStream::load(const std::optional<StreamVersion>& version) {
  bool has_moved = false;
  with_current_index(*source_.store, [&](IndexSnapshot snapshot) {
    has_moved = load(std::move(snapshot), version);
  });
  return has_moved;
}

bool OpenStream::load(IndexSnapshot snapshot, const std::optional<StreamVersion>& version) {
  Store& store = *source_.store;
  has_grown_ = was_extended(snapshot.index.state);
  log_ = std::make_shared<const std::vector<LogEntry>>(snapshot.index.state.log);
  source_.index_file = std::move(snapshot.file);
  if (version) {
    const auto fits = [&](const Index& index) { return groups_at(index, *version).has_value(); };
    std::optional<Index> index = find_version(store, std::move(snapshot.index), *version, fits);
    if (!index) return false;
    version_ = *version;
    coverage_ = {version->samples};
    const std::vector<ColumnGroup> groups = groups_at(*index, *version).value();
    take_shards(std::move(*index), groups);
  } else {
    const RevisionName name{settings_->revision, settings_->tag};
    std::optional<PastIndex> past = find_revision(store, std::move(snapshot.index), name);
    if (!past) {
      throw InvalidArgument(
          cat(url(), ": ", name.describe(), " was replaced, and its files have been collected"));
    }
    const IndexState& state = past->index.state;
    const std::string& view = settings_->view;
    const std::vector<ColumnGroup> groups = groups_with(state, columns_);
    coverage_ = coverage_of(store, state, past->samples, view, groups);
    revision_ = state.revision;
    version_ = {{state.lineage, coverage_.samples}, view.empty() ? "" : state.views.at(view).id};
    take_shards(std::move(past->index), groups);
    version_.scale = measure_scale();
  }
  if (snapshot.measured != 0 && !store.local_path({})) {
    warn(cat(printable(url()), ": the index lacks the uncompressed size of ", snapshot.measured,
             " shards, so each opening reads from all of them. To store the sizes, run ",
             "`mds compact ", argument_for_writing(url()), " --compression zstd`"));
  }
  use_cache_unless_mappable(source_);
  return true;
}

std::optional<std::vector<ColumnGroup>> OpenStream::groups_at(const Index& index,
                                                              const StreamVersion& version) const {
  if (!version.view.empty()) {
    const auto view = index.state.views.find(settings_->view);
    if (view == index.state.views.end() || view->second.id != version.view ||
        view->second.covered < version.samples) {
      return std::nullopt;
    }
  }
  std::vector<ColumnGroup> groups;
  for (ColumnGroup& group : groups_with(index.state, columns_)) {
    if (version.groups && std::ranges::count(*version.groups, group.id) == 0) continue;
    if (group.covered >= version.samples) {
      groups.push_back(std::move(group));
    } else if (!columns_.empty()) {
      throw InvalidArgument(
          coverage_of(*source_.store, index.state, version.samples, "", {&group, 1}).lag +
          ", which the epoch needs");
    }
  }
  if (version.groups && groups.size() != version.groups->size()) return std::nullopt;
  return groups;
}

void OpenStream::take_shards(Index index, std::span<const ColumnGroup> groups) {
  Store& store = *source_.store;
  std::vector<std::uint64_t> bounds{0};
  bounds.reserve(index.shards.size() + 1);
  for (const ShardEntry& shard : index.shards) {
    // The order and the budgets need every size, so this cannot wait until the shard is read.
    if (shard.samples != 0 && lacks_raw_size(shard)) ShardFile::in(store, shard).check_entry();
    bounds.push_back(bounds.back() + shard.samples);
  }
  if (!version_.view.empty()) {
    StoredView view = index.state.views.at(settings_->view);
    view.covered = version_.samples;
    view_ = std::make_shared<const OpenView>(source_.store, load_view(store, view, index.shards));
  }
  version_.groups.emplace();
  for (const ColumnGroup& group : groups) version_.groups->push_back(group.id);
  source_.added = AddedColumns::load(store, groups, index.shards, columns_);
  bounds_ = std::make_shared<const std::vector<std::uint64_t>>(std::move(bounds));
  source_.shards = std::make_shared<const std::vector<ShardEntry>>(std::move(index.shards));
  source_.lineage = version_.lineage;
  probed_ = std::make_shared<std::atomic<Probed>>();
  source_.evolved.reset();
  if (has_evolved(index)) find_columns();
}

// In steps of a factor of two, so that ranks which open the data at different times rarely differ.
std::uint64_t OpenStream::measure_scale() const {
  constexpr std::uint64_t kFull = StreamVersion::kFullScale;
  if (!source_.added) return kFull;
  double own = 1;
  for (const ShardEntry& shard : *source_.shards) own += static_cast<double>(shard.raw.bytes);
  const double added = source_.added->bytes_per_sample() * static_cast<double>(bounds_->back());
  const double ratio = added / own + (source_.added->reads_own() ? 1 : 0);
  return std::uint64_t{1} << std::lround(std::log2(std::clamp(ratio * kFull, 1.0, 0x1p40)));
}

void OpenStream::find_columns() {
  const std::size_t count = std::ranges::lower_bound(*bounds_, version_.samples) - bounds_->begin();
  try {
    auto found = evolved_columns(std::span(*source_.shards).first(count));
    if (source_.added) found = source_.added->extend(found);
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

std::vector<std::uint32_t> OpenStream::shard_sizes() const {
  const std::uint64_t samples = version_.samples;
  const std::vector<std::uint64_t>& bounds = *bounds_;
  std::vector<std::uint32_t> sizes(bounds.size() - 1);
  for (std::size_t i = 0; i < sizes.size() && bounds[i] < samples; ++i) {
    sizes[i] = static_cast<std::uint32_t>(std::min(bounds[i + 1], samples) - bounds[i]);
  }
  return sizes;
}

std::vector<std::uint64_t> OpenStream::shard_bytes() const {
  const std::uint64_t samples = version_.samples;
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
  if (version_.scale == StreamVersion::kFullScale) return bytes;
  for (std::uint64_t& size : bytes) {
    const order::Wide scaled = order::Wide{size} * version_.scale / StreamVersion::kFullScale;
    if (size != 0) size = std::clamp<order::Wide>(scaled, 1, kMaxShardBytes);
  }
  return bytes;
}

std::vector<std::uint64_t> OpenStream::kept_bytes(std::uint64_t unit) const {
  std::vector<std::uint64_t> bytes = shard_bytes();
  for (std::size_t i = 0; view_ && i < bytes.size(); ++i) {
    const std::uint64_t kept = view_->kept(i);
    const std::uint64_t each = kept == 0 ? 0 : bytes[i] / view_->table().entries[i].covered;
    bytes[i] = std::min(bytes[i], kept * std::max(unit, each));
  }
  return bytes;
}

std::uint64_t OpenStream::bytes(std::uint64_t unit) const {
  const std::vector<std::uint64_t> each = kept_bytes(unit);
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
  if (source_.added && !source_.added->reads_own()) return false;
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

std::uint64_t OpenStream::stored_number(std::uint64_t index) const {
  const SampleRef ref = locate(index);
  return (*bounds_)[ref.shard] + ref.sample;
}

SampleRef OpenStream::locate(std::uint64_t index) const {
  if (view_) {
    const auto [shard, rank] = view_->locate(index);
    return {index, shard, view_->has_bitmap(shard) ? view_->get(shard)->select(rank) : rank};
  }
  const std::uint64_t stored = settings_->indices ? (*settings_->indices)[index] : index;
  const std::uint32_t shard = order::part_at(*bounds_, stored);
  return {index, shard, static_cast<std::uint32_t>(stored - (*bounds_)[shard])};
}

}  // namespace mdsio
