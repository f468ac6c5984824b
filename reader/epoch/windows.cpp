#include "reader/epoch/windows.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/executor.h"
#include "base/text.h"
#include "format/pieces.h"
#include "reader/order/draws.h"
#include "reader/shard/added_columns.h"
#include "reader/shard/advice.h"

namespace mdsio {
namespace {

using order::Wide;

constexpr std::uint64_t kBlockOfAllLanes = 4'000'000, kLeastDefaultBlock = 1 << 18;
constexpr std::uint64_t kLargestWindowOfOrder1 = 1 << 30;
constexpr std::uint64_t kDefaultWindow = 512 << 20, kLeastDefaultLaneWindow = 64 << 20;
constexpr std::uint64_t kDefaultWindowOfShards = std::uint64_t{8} << 30;
/// The processes of a node share only the cache, so order 2 fits that, unless it is smaller still.
constexpr std::uint64_t kLeastUsefulCache = 256 << 20;
constexpr std::size_t kProbingThreads = 8;

std::uint64_t narrow(Wide bytes) {
  return static_cast<std::uint64_t>(std::min<Wide>(bytes, order::kMaxEpochSize));
}

/// A stream's shards that cannot be read in place.
struct Cached {
  std::uint64_t bytes = 0, largest = 0, shards = 0;
  bool is_compressed = false;
};

/// What a shard counts for when order 1 fits its block to a limit. The order depends on this.
std::uint64_t counted_size(const ShardEntry& shard) {
  const std::uint64_t table = shard.zip ? piece_table_bound(shard.raw.bytes) : 0;
  const std::uint64_t blocks = std::max(shard.raw.bytes / (128 << 10) + 1, table / 8);
  return order::divide_up(24 + 8 * blocks + table, 64) * 64 + shard.raw.bytes;
}

Cached cached_part(const OpenStream& stream) {
  const StreamShards& source = stream.source();
  const bool in_place = source.cache_folder.empty() && source.store->local_path("index.json");
  const AddedColumns* added = source.added.get();
  Cached cached;
  std::uint64_t samples = 0;
  for (std::size_t i = 0; i < source.shards->size() && samples < stream.version().samples; ++i) {
    const ShardEntry& shard = (*source.shards)[i];
    samples += shard.samples;
    if (stream.view() && stream.view()->kept(i) == 0) continue;
    const bool caches_own = (!in_place || shard.zip) && (!added || added->reads_own());
    if (!caches_own && !added) continue;
    std::uint64_t size = caches_own ? counted_size(shard) : 0;
    if (added) size += static_cast<std::uint64_t>(added->bytes_per_sample() * shard.samples);
    cached.bytes += size;
    cached.largest = std::max(cached.largest, size);
    cached.is_compressed |= !caches_own || shard.zip.has_value();
    ++cached.shards;
  }
  return cached;
}

std::vector<Cached> cached_parts(const order::Settings& settings,
                                 const std::vector<OpenStream>& streams) {
  std::vector<Cached> parts;
  parts.reserve(streams.size());
  for (const OpenStream& stream : streams) {
    parts.push_back(settings.draws[parts.size()] == 0 ? Cached() : cached_part(stream));
  }
  return parts;
}

/// Ranks may see different last shards, so what they choose by must be what order 2 sees.
std::vector<Cached> agreed_parts(const order::Settings& settings,
                                 const std::vector<OpenStream>& streams) {
  std::vector<Cached> parts = cached_parts(settings, streams);
  for (std::size_t i = 0; i < streams.size(); ++i) {
    if (parts[i].shards == 0) continue;
    parts[i].bytes = streams[i].bytes(order::kWholeShards);
    parts[i].largest = std::ranges::max(streams[i].shard_bytes());
  }
  return parts;
}

std::uint64_t windows_in_pass(const order::Settings& settings, std::size_t stream,
                              std::uint64_t samples) {
  return order::windows_per_pass(settings, order::divide_up(settings.draws[stream], samples));
}

/// The bytes of `count` windows of order 1 in each of `lanes`. Both ends may lie within a shard.
std::uint64_t size_of_blocks(const order::Settings& settings,
                             const std::vector<OpenStream>& streams,
                             const std::vector<Cached>& parts, std::uint64_t lanes,
                             std::uint64_t count) {
  Wide size = 0;
  for (std::size_t i = 0; i < streams.size(); ++i) {
    if (parts[i].shards == 0) continue;
    const Wide share = parts[i].bytes / settings.lanes;
    const Wide windows =
        std::min(share, share * count / windows_in_pass(settings, i, streams[i].size()));
    size += std::min<Wide>(parts[i].bytes, (windows + Wide{count} * parts[i].largest) * lanes);
  }
  return narrow(size);
}

/// The largest block size, up to that of `settings`, of which two windows fit into `room`.
std::uint64_t fit_block_size(const std::vector<OpenStream>& streams,
                             const std::vector<Cached>& parts, order::Settings settings,
                             std::uint64_t lanes, std::uint64_t room) {
  // Each shard is shuffled in itself, so windows far smaller than a shard would save nothing.
  std::uint64_t low = settings.block_size, high = settings.block_size;
  for (std::size_t i = 0; i < streams.size(); ++i) {
    if (parts[i].shards > 0) low = std::min(low, streams[i].size() / parts[i].shards / 4);
  }
  low = std::max<std::uint64_t>(low, 1);
  while (low < high) {
    settings.block_size = high - (high - low) / 2;
    if (size_of_blocks(settings, streams, parts, lanes, 2) <= room) {
      low = settings.block_size;
    } else {
      high = settings.block_size - 1;
    }
  }
  return low;
}

/// The bytes that order 2 keeps for a stream's `window`, with or without the runs that come next.
/// A run lies in two compressed pieces, but in little more than its size of uncompressed ones.
Wide size_of_runs(order::Window window, const Cached& part, std::uint64_t all_lanes,
                  std::uint64_t lanes, bool ahead) {
  const bool is_whole = window.unit == order::kWholeShards;
  const std::uint64_t eighths = is_whole             ? (ahead ? 16 : 9)
                                : part.is_compressed ? (ahead ? 22 : 18)
                                                     : (ahead ? 16 : 12);
  const std::uint64_t run = std::min(window.unit, part.largest);
  return std::min<Wide>(part.bytes,
                        Wide{std::max(window.bytes / all_lanes, run)} * lanes * eighths / 8);
}

std::uint64_t choose_version(const order::Settings& settings,
                             const std::vector<OpenStream>& streams, const DatasetOptions& options,
                             const RunChoices& choices) {
  if (options.order_version) return *options.order_version;
  if (options.shuffle_window || options.pack || !options.schedule.empty()) return 2;
  if (options.shuffle_block_size) return 1;
  if (choices.order_version) return *choices.order_version;
  Wide window = 0;
  for (std::size_t i = 0; settings.shuffle && i < streams.size(); ++i) {
    if (settings.draws[i] == 0) continue;
    window +=
        streams[i].bytes(order::kWholeShards) / windows_in_pass(settings, i, streams[i].size());
  }
  return window > kLargestWindowOfOrder1 ? 2 : 1;
}

/// Each stream gets the share of the window that it has of the epoch's bytes.
std::vector<order::Window> share_window(const order::Settings& settings,
                                        const std::vector<OpenStream>& streams,
                                        const DatasetOptions& options) {
  std::vector<order::Window> windows(streams.size(), {.unit = order::kWholeShards});
  if (!settings.shuffle) return windows;
  parallel_for(streams.size(), kProbingThreads, [&](std::size_t i) {
    if (settings.draws[i] == 0 || !streams[i].is_read_whole()) windows[i].unit = order::kRunBytes;
  });
  std::vector<std::uint64_t> drawn(streams.size());
  Wide total = 0;
  for (std::size_t i = 0; i < streams.size(); ++i) {
    if (settings.draws[i] == 0) continue;
    drawn[i] =
        narrow(Wide{streams[i].bytes(windows[i].unit)} * settings.draws[i] / streams[i].items());
    total += drawn[i];
  }
  total = std::max<Wide>(total, 1);
  for (std::size_t i = 0; i < streams.size(); ++i) {
    const bool is_whole = windows[i].unit == order::kWholeShards;
    const std::uint64_t all =
        options.shuffle_window.value_or(std::max(is_whole ? kDefaultWindowOfShards : kDefaultWindow,
                                                 kLeastDefaultLaneWindow * settings.lanes));
    windows[i].bytes = narrow((Wide{narrow(all)} * drawn[i] + total - 1) / total);
    windows[i].bytes = std::max<std::uint64_t>(windows[i].bytes, 1);
  }
  return windows;
}

std::uint64_t total_bytes(const std::vector<order::Window>& windows) {
  Wide total = 0;
  for (const order::Window& window : windows) total += window.bytes;
  return narrow(total);
}

/// Shrinks the windows by a quarter at a time, until they fit or that makes no difference.
void fit_windows(order::Settings& settings, const std::vector<OpenStream>& streams,
                 std::uint64_t lanes, std::uint64_t room) {
  const std::vector<Cached> parts = agreed_parts(settings, streams);
  const auto size = [&] {
    Wide sum = 0;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      sum += size_of_runs(settings.windows[i], parts[i], settings.lanes, lanes, true);
    }
    return sum;
  };
  for (std::uint64_t before = UINT64_MAX; size() > room;) {
    const std::uint64_t total = total_bytes(settings.windows);
    if (total == before || total <= order::kRunBytes) return;
    before = total;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      // A stream that is read in place takes no room, and a lane cannot hold less than one run.
      auto& [unit, bytes] = settings.windows[i];
      const std::uint64_t least = std::min(unit, parts[i].largest) * settings.lanes;
      if (parts[i].shards > 0 && bytes > least) bytes = std::max(bytes - bytes / 4, least);
    }
  }
}

/// About how many samples a lane mixes at a time, for the user to see.
std::uint64_t samples_in_window(const order::Settings& settings,
                                const std::vector<OpenStream>& streams) {
  Wide samples = 0;
  for (std::size_t i = 0; i < streams.size(); ++i) {
    if (settings.draws[i] == 0) continue;
    const order::Window window = settings.windows[i];
    const std::uint64_t bytes = streams[i].bytes(window.unit);
    samples += Wide{std::min(window.bytes, bytes)} * streams[i].items() / bytes;
  }
  return std::max<std::uint64_t>(narrow(samples / settings.lanes), 1);
}

std::string warn_of_whole_shards(const order::Settings& settings,
                                 const std::vector<OpenStream>& streams) {
  for (std::size_t i = 0; settings.shuffle && i < streams.size(); ++i) {
    const StreamShards& source = streams[i].source();
    if (settings.windows[i].unit != order::kWholeShards || !cached_part(streams[i]).is_compressed ||
        *source.ignores_ranges) {
      continue;
    }
    return cat(
        printable(streams[i].url()), " has compressed shards that can only be read whole, ",
        "so shuffling it takes much more of the cache and mixes less well. Run `mds compact ",
        argument_for_writing(streams[i].url()), " --compression zstd` to write them in pieces");
  }
  return {};
}

/// That of the epoch's stage that needs the most.
Footprint largest_footprint(order::Settings settings, const std::vector<OpenStream>& streams,
                            std::uint64_t lanes) {
  const auto stages = std::exchange(settings.schedule, std::nullopt).value().stages;
  const std::vector<order::Window> windows = settings.windows;
  const std::uint64_t total = footprint_of(settings, streams, lanes).total;
  std::set<std::vector<std::uint64_t>> mixes;
  for (const order::Schedule::Stage& stage : stages) {
    std::vector<std::uint64_t> draws = settings.draws;
    for (std::size_t i = 0; i < streams.size(); ++i) {
      if (!stage.shares.contains(streams[i].settings().name)) draws[i] = 0;
    }
    mixes.insert(std::move(draws));
  }
  Footprint largest;
  for (const std::vector<std::uint64_t>& draws : mixes) {
    settings.draws = draws;
    for (std::size_t i = 0; i < draws.size(); ++i)
      settings.windows[i].bytes = draws[i] > 0 ? windows[i].bytes : 0;
    const Footprint footprint = footprint_of(settings, streams, lanes);
    if (footprint.wanted >= largest.wanted) largest = footprint;
  }
  largest.total = total;
  return largest;
}

}  // namespace

void check_order_options(const DatasetOptions& options) {
  if (options.shuffle_block_size == 0) {
    throw InvalidArgument("shuffle_block_size must be at least 1");
  }
  if (options.shuffle_window && *options.shuffle_window < order::kRunBytes) {
    throw InvalidArgument(cat("shuffle_window is ", *options.shuffle_window, " bytes, but must be ",
                              "at least 1 MiB. It is a size, such as \"512mb\", not a count"));
  }
  if ((options.pack || !options.schedule.empty()) &&
      (options.order_version == 1 || options.shuffle_block_size)) {
    throw InvalidArgument(
        "packing and schedules need order 2, so leave out order_version, shuffle_block_size and "
        "shuffle_algo; shuffle_window sets how much is mixed");
  }
  const std::uint64_t version = options.order_version.value_or(options.shuffle_window ? 2 : 1);
  if (version == 0 || version > order::kNewestOrder) {
    throw InvalidArgument(cat("order_version is ", version, ", but must be 1 or 2"));
  }
  if (version == 1 && options.shuffle_window) {
    throw InvalidArgument("shuffle_window is for order 2; with order 1, give shuffle_block_size");
  }
  if (version == 2 && options.shuffle_block_size) {
    throw InvalidArgument(
        "shuffle_block_size and shuffle_algo=\"naive\" are for order 1; with order 2, give only "
        "shuffle_window");
  }
}

WindowWarnings choose_windows(order::Settings& settings, const std::vector<OpenStream>& streams,
                              const DatasetOptions& options, const RunChoices& choices,
                              std::uint64_t lanes) {
  settings.block_size = std::min(options.shuffle_block_size.value_or(std::max(
                                     kBlockOfAllLanes / settings.lanes, kLeastDefaultBlock)),
                                 order::kMaxEpochSize);
  settings.version = choose_version(settings, streams, options, choices);
  std::optional<std::uint64_t> room = options.cache_limit;
  if (const auto& node = choices.room; !room && node) {
    const bool fits_cache = settings.version > 1 && node->cache >= kLeastUsefulCache;
    room = fits_cache ? node->cache : std::max(node->cache, node->memory);
  }
  if (!settings.shuffle) room.reset();
  const auto shrunk = [&](std::string_view setting, const std::string& from,
                          const std::string& to) {
    return cat(
        "there is room for only ", format_size(*room), " of samples, and a window takes ",
        "up to three times its size, so ", setting, " shrinks from ", from, " to ", to,
        ", which mixes less well. Raise cache_limit, or give the cache a larger disk, or set ",
        setting, " yourself");
  };

  WindowWarnings warnings;
  if (settings.version == 1) {
    const std::uint64_t wanted = settings.block_size;
    if (room) {
      // The block that a cache_limit gives is part of order 1 as released.
      const auto parts = (options.cache_limit ? cached_parts : agreed_parts)(settings, streams);
      settings.block_size = fit_block_size(streams, parts, settings, lanes, *room);
    }
    // A user who sets both a limit and this order has asked for this.
    const bool is_chosen = options.order_version || options.shuffle_block_size;
    if (settings.block_size < wanted && !(options.cache_limit && is_chosen)) {
      warnings.shrunk = shrunk("shuffle_block_size", cat(wanted), cat(settings.block_size));
      if (!is_chosen) warnings.shrunk += ". With order_version=2, the same room mixes far better";
    }
    return warnings;
  }
  settings.windows = share_window(settings, streams, options);
  // A checkpoint's windows do not suit shards that have since been written another way.
  const auto unit = &order::Window::unit;
  if (settings.shuffle && !options.shuffle_window && choices.draws == settings.draws &&
      std::ranges::equal(settings.windows, choices.windows, {}, unit, unit)) {
    settings.windows = choices.windows;
  }
  const std::uint64_t wanted = total_bytes(settings.windows);
  if (room) fit_windows(settings, streams, lanes, *room);
  if (const std::uint64_t got = total_bytes(settings.windows); got < wanted) {
    warnings.shrunk = shrunk("shuffle_window", format_size(wanted), format_size(got));
  }
  warnings.whole_shards = warn_of_whole_shards(settings, streams);
  settings.block_size = samples_in_window(settings, streams);
  return warnings;
}

Footprint footprint_of(const order::Settings& settings, const std::vector<OpenStream>& streams,
                       std::uint64_t lanes) {
  if (settings.schedule) return largest_footprint(settings, streams, lanes);
  const std::vector<Cached> parts = cached_parts(settings, streams);
  Wide least = 0, wanted = 0, total = 0;
  std::uint64_t largest = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    total += parts[i].bytes;
    largest = std::max(largest, parts[i].largest);
    if (settings.version == 1) continue;
    least += size_of_runs(settings.windows[i], parts[i], settings.lanes, lanes, false);
    wanted += size_of_runs(settings.windows[i], parts[i], settings.lanes, lanes, true);
  }
  if (!settings.shuffle) {
    // A lane needs the shard that it is in, and fetches the next two.
    const std::uint64_t at_once = settings.batching == Batching::kStratified ? streams.size() : 1;
    least = std::min(total, Wide{largest} * lanes * at_once);
    wanted = std::min(total, 3 * least);
  } else if (settings.version == 1) {
    least = size_of_blocks(settings, streams, parts, lanes, 1);
    wanted = size_of_blocks(settings, streams, parts, lanes, 2);
  }
  return {.least = narrow(least),
          .wanted = narrow(wanted),
          .total = narrow(total * lanes / settings.lanes),
          .window = settings.shuffle
                        ? narrow(Wide{total_bytes(settings.windows)} * lanes / settings.lanes)
                        : 0,
          .setting = !settings.shuffle       ? "num_canonical_nodes"
                     : settings.version == 1 ? "shuffle_block_size"
                                             : "shuffle_window"};
}

}  // namespace mdsio
