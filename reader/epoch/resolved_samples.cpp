#include "reader/epoch/resolved_samples.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/text.h"
#include "reader/shard/added_columns.h"

namespace mdsio {
namespace {

// While samples are copied out: how many bytes of pieces are held, and how many shards are open.
constexpr std::uint64_t kMaxHeldBytes = 256 << 20;
constexpr std::size_t kMaxOpenShards = 256;

struct Copies {
  std::vector<std::shared_ptr<const ShardConfig>> configs;
  std::shared_ptr<Buffer> bytes;
};

}  // namespace

ResolvedSamples::ResolvedSamples(ShardCache& cache, std::vector<SampleRef> refs, bool copies,
                                 bool joins)
    : cache_(&cache), refs_(std::move(refs)), copies_(copies) {
  if (joins && cache.table().has_added_columns()) {
    unjoined_.swap(refs_);
    for (const SampleRef& ref : unjoined_) cache.table().find_parts(ref, refs_);
    if (refs_.size() == unjoined_.size()) unjoined_.clear();
  }
  samples_.resize(refs_.size());
  positions_.resize(refs_.size());
  extents_.resize(refs_.size());
  owner_of_.resize(refs_.size());
  split_into_parts();
}

void ResolvedSamples::split_into_parts() {
  // An open-addressed table from a shard to its place in the lists, plus one.
  std::vector<std::uint32_t> table(std::bit_ceil(2 * refs_.size()));
  std::vector<std::uint64_t> sizes;
  std::vector<std::uint32_t> ends, &places = owner_of_;
  const std::size_t mask = table.size() - 1;
  for (std::size_t i = 0; i < refs_.size(); ++i) {
    const SampleRef& ref = refs_[i];
    std::size_t at = ref.shard * std::size_t{0x9E3779B1} & mask;
    while (table[at] != 0 && shards_[table[at] - 1] != ref.shard) at = (at + 1) & mask;
    if (table[at] == 0) {
      shards_.push_back(ref.shard);
      sizes.push_back(cache_->table()[ref.shard].samples);
      ends.push_back(0);
      table[at] = shards_.size();
    }
    places[i] = table[at] - 1;
    ++ends[places[i]];
    if (ref.sample >= sizes[places[i]]) {
      throw OutOfRange(cat(describe(i), " is past the end of the shard"));
    }
  }
  std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), 0U);
  for (std::uint32_t i = 0; i < refs_.size(); ++i) positions_[ends[places[i]]++] = i;
  parts_.reserve(shards_.size());
  for (std::size_t place = 0; place < shards_.size(); ++place) {
    const std::uint32_t begin = place == 0 ? 0 : ends[place - 1];
    parts_.push_back({{*cache_, cache_->handle(shards_[place])},
                      std::span(positions_).subspan(begin, ends[place] - begin)});
  }
  std::ranges::reverse(parts_);  // They are worked on from the end.
}

void ResolvedSamples::borrow_mapped() { borrows_ = shards_.size() <= kMaxOpenShards; }

bool ResolvedSamples::find_loaded(const Placement& placement) {
  return advance_all(nullptr, placement);
}

void ResolvedSamples::fetch_rest(Fetcher& fetcher, const std::function<void()>& while_waiting) {
  cache_->poll([&] {
    if (advance_all(&fetcher, fetcher.placement())) return true;
    if (while_waiting) while_waiting();
    return false;
  });
}

bool ResolvedSamples::advance_all(Fetcher* fetcher, const Placement& placement) {
  advance_parts(fetcher, placement);
  while (fetcher != nullptr && !sliced_.empty()) {
    read_sliced();
    advance_parts(fetcher, placement);
  }
  if (!parts_.empty() || !sliced_.empty()) return false;
  for (std::size_t i = 0; i < samples_.size(); ++i) {
    samples_[i].shard = &owners_[owner_of_[i]];
    samples_[i].index = refs_[i].index;
  }
  if (!unjoined_.empty()) join();
  return true;
}

void ResolvedSamples::advance_parts(Fetcher* fetcher, const Placement& placement) {
  std::size_t unfinished = 0;
  auto part = parts_.rbegin();
  for (; part != parts_.rend() && !(copies_ && unfinished == kMaxOpenShards) &&
         sliced_.size() < kMaxOpenShards;
       ++part) {
    if (!advance(*part, fetcher, placement)) {
      if (part != parts_.rbegin() + unfinished) *(parts_.rbegin() + unfinished) = std::move(*part);
      ++unfinished;
    } else if (copies_) {
      held_ -= part->held;
      [[maybe_unused]] const Part released = std::move(*part);
    }
  }
  parts_.erase(part.base(), parts_.end() - unfinished);
}

// Copies each sample's parts together, and releases their pieces.
void ResolvedSamples::join() {
  std::size_t total = 0;
  for (const ResolvedSample& part : samples_) total += part.bytes.size();
  const auto copies = std::make_shared<Copies>();
  copies->bytes = copies_ ? std::make_shared<Buffer>(total) : cache_->buffers()->take(total);
  const ShardTable& table = cache_->table();
  std::vector<ResolvedSample> joined;
  joined.reserve(unjoined_.size());
  std::vector<SampleOwner> owners;
  std::vector<SamplePart> parts;
  char* out = copies->bytes->data();
  std::size_t next = 0;
  for (const SampleRef& ref : unjoined_) {
    const ShardTable::Stream& stream = table.stream_of(ref.shard);
    const ShardEntry& entry = (*stream.shards)[ref.shard - stream.first_shard];
    const auto& config = stream.added ? stream.added->config_of(entry) : entry.config;
    auto owner = std::ranges::find_if(owners, [&](const SampleOwner& known) {
      return known.schema == &config->schema && known.stream == stream.number;
    });
    if (owner == owners.end()) {
      owner = owners.insert(owner, {&config->schema, copies, stream.number});
      copies->configs.push_back(config);
    }
    parts.resize(std::max<std::size_t>(stream.parts.size(), 1));
    for (SamplePart& part : parts) {
      prefetch_after(samples_, next);
      part = {samples_[next].shard->schema, samples_[next].bytes};
      ++next;
    }
    const auto check_mappings = [&] {
      for (const SamplePart& part : parts) check_mapped(part.bytes);
    };
    char* begin = out;
    try {
      out = join_sample(parts, out);
    } catch (const CorruptData& error) {
      check_mappings();
      throw CorruptData(cat(table.describe(ref), ": ", error.what()));
    }
    check_mappings();
    owner_of_[joined.size()] = owner - owners.begin();
    joined.push_back({{begin, out}, nullptr, ref.index});
  }
  owners_ = std::move(owners);
  for (std::size_t i = 0; i < joined.size(); ++i) joined[i].shard = &owners_[owner_of_[i]];
  samples_ = std::move(joined);
  refs_ = std::exchange(unjoined_, {});
  is_in_cache_ = is_mapped_ = false;
  is_packed_ = true;
}

bool ResolvedSamples::advance(Part& part, Fetcher* fetcher, const Placement& placement) {
  using enum Part::Stage;
  ShardPieces& pieces = part.pieces;
  const auto is_loaded = [&] {
    if (!pieces.hold() && fetcher != nullptr) pieces.load(*fetcher, Urgency::kNow);
    return pieces.hold();
  };
  pieces.throw_if_failed();
  if (part.stage == kOpening || !pieces.is_open()) {
    part.stage = kOpening;
    if (!pieces.open(fetcher, Urgency::kNow)) return false;
    if (!placement.is_iteration && !pieces.layout().file().remote) set_aside_sliced(part);
    if (part.positions.empty()) return true;
    if (!let_in(part)) return false;
    want_offsets(part);
    part.stage = kOffsets;
  }
  if (part.stage == kOffsets) {
    if (!is_loaded()) return false;
    if (!placement.is_iteration) prepare_in_place(part, /*of_offsets=*/true, placement);
    // In two loops, so that the first one's cache misses overlap.
    for (const std::uint32_t i : part.positions)
      samples_[i].bytes = pieces.find_offsets(refs_[i].sample);
    for (const std::uint32_t i : part.positions)
      extents_[i] = pieces.extent_of(refs_[i].sample, samples_[i].bytes);
    if (!placement.is_iteration) {
      prepare_in_place(part, /*of_offsets=*/false, placement);
      set_aside_sliced(part);
    }
    for (const std::uint32_t i : part.positions) pieces.want(extents_[i]);
    part.stage = kSamples;
  }
  if (!is_loaded()) return false;
  take_samples(part, placement);
  return true;
}

bool ResolvedSamples::let_in(Part& part) {
  const ShardLayout& layout = part.pieces.layout();
  if (!copies_ || part.held > 0 || layout.kind() == ShardLayout::Kind::kInPlace) return true;
  if (held_ >= kMaxHeldBytes) return false;
  const ShardEntry& entry = layout.file().entry;
  const std::uint64_t each =
      entry.raw.bytes / layout.pieces().size() + entry.raw.bytes / entry.samples;
  held_ += part.held = std::min(entry.raw.bytes, each * part.positions.size());
  return true;
}

void ResolvedSamples::want_offsets(Part& part) const {
  ShardPieces& pieces = part.pieces;
  const ShardLayout& layout = pieces.layout();
  const ShardEntry& entry = layout.file().entry;
  const Extent all_offsets = ShardPieces::offsets_of(0, entry.samples);
  if (layout.piece_at(all_offsets.end - 1) == 0) {
    pieces.want(all_offsets);
  } else {
    for (const std::uint32_t i : part.positions) {
      pieces.want(ShardPieces::offsets_of(refs_[i].sample, refs_[i].sample + 1));
    }
  }
  const std::size_t count = layout.pieces().size();
  if (layout.pieces().front().slice_size > 0 && copies_) return;
  if (!layout.file().remote || 2 * part.positions.size() <= count || pieces.hold()) return;
  // Samples from all over a shard are fetched with all of it, without a round trip for their
  // offsets.
  std::vector<bool> is_touched(count);
  for (const std::uint32_t i : part.positions) {
    is_touched[layout.piece_at(refs_[i].sample * entry.raw.bytes / entry.samples)] = true;
  }
  if (2 * static_cast<std::size_t>(std::ranges::count(is_touched, true)) > count + 2) {
    pieces.want({0, static_cast<std::uint32_t>(entry.raw.bytes)});
  }
}

void ResolvedSamples::take_samples(Part& part, const Placement& placement) {
  const ShardPieces& pieces = part.pieces;
  const ShardFile& file = pieces.layout().file();
  const std::shared_ptr<const ShardConfig>& config = file.entry.config;
  const std::uint32_t stream = cache_->table().stream_of(pieces.handle().number).number;
  if (configs_.empty() || configs_.back() != config) configs_.push_back(config);
  const bool copies =
      copies_ && !(borrows_ && pieces.layout().kind() == ShardLayout::Kind::kInPlace);
  const std::size_t first_owner = owners_.size();
  if (placement.is_iteration) {
    sources_.push_back(pieces.handle().state);
  } else if (file.remote && !file.entry.zip && !pieces.layout().pending_hash().empty()) {
    cache_->warn_of_unchecked(pieces.handle().number);
  }
  for (const WantedPiece& wanted : pieces.wanted()) {
    if (placement.keeps_idle(cache_->table(), file, *wanted.piece)) {
      cache_->keep_idle(pieces.handle(), wanted.piece);
    }
    if (placement.is_iteration) sources_.push_back(wanted.piece);
    if (copies) continue;
    owners_.push_back({&config->schema, wanted.piece, stream});
    is_in_cache_ |= wanted.piece->home == LoadedPiece::Home::kCache;
    is_mapped_ |= wanted.piece->home != LoadedPiece::Home::kMemory;
  }
  if (!copies && placement.checks_late(cache_->table(), pieces.layout())) {
    owners_.back().unchecked = pieces.shard();
    has_unchecked_ = true;
    const Bytes shard = pieces.shard()->only_piece->bytes;
    for (const std::uint32_t i : part.positions) {
      samples_[i].bytes = shard.substr(extents_[i].begin, extents_[i].end - extents_[i].begin);
      owner_of_[i] = first_owner;
    }
    return;
  }
  // A sample that lies in several pieces is put together in a buffer.
  std::vector<std::uint32_t> copied;
  std::size_t copied_bytes = 0;
  for (const std::uint32_t i : part.positions) {
    const Extent extent = extents_[i];
    if (!copies && extent.begin < extent.end) {
      const std::size_t place = pieces.place_of(extent.begin);
      samples_[i].bytes = pieces.bytes_in(place, extent);
      owner_of_[i] = first_owner + place;
      if (samples_[i].bytes.size() == extent.end - extent.begin) continue;
    }
    copied.push_back(i);
    copied_bytes += extent.end - extent.begin;
  }
  if (copied.empty()) return;
  const std::shared_ptr<Buffer> buffer =
      copies_ ? std::make_shared<Buffer>(copied_bytes) : cache_->buffers()->take(copied_bytes);
  char* out = buffer->data();
  for (const std::uint32_t i : copied) {
    pieces.copy(extents_[i], out);
    out += extents_[i].end - extents_[i].begin;
  }
  add_copies(pieces.handle(), file.entry, copied, buffer);
}

// `bytes` has the samples end to end.
void ResolvedSamples::add_copies(const ShardHandle& handle, const ShardEntry& entry,
                                 std::span<const std::uint32_t> positions,
                                 const std::shared_ptr<Buffer>& bytes) {
  const char* at = bytes->data();
  for (const std::uint32_t i : positions) {
    samples_[i].bytes = {at, extents_[i].end - extents_[i].begin};
    owner_of_[i] = owners_.size();
    at += samples_[i].bytes.size();
  }
  owners_.push_back({&entry.config->schema, std::make_shared<Copies>(Copies{{entry.config}, bytes}),
                     cache_->table().stream_of(handle.number).number});
}

void ResolvedSamples::check(std::size_t i) const {
  const OpenShard* open = samples_[i].shard->unchecked.get();
  if (open == nullptr) return;
  const Bytes shard = open->only_piece->bytes;
  const Extent extent = extents_[i];
  read_mapped(shard, [&] { open->layout.check_in_place(shard, extent.begin, extent.end); });
}

void ResolvedSamples::pack() {
  if (is_packed_) return;
  std::size_t total = 0;
  for (const ResolvedSample& sample : samples_) total += sample.bytes.size();
  const std::shared_ptr<Buffer> buffer = cache_->buffers()->take(total);
  char* out = buffer->data();
  for (std::size_t i = 0; i < samples_.size(); ++i) {
    prefetch_after(samples_, i);
    Bytes& bytes = samples_[i].bytes;
    char* end = std::copy_n(bytes.data(), bytes.size(), out);
    check_mapped(bytes);
    bytes = {std::exchange(out, end), end};
  }
  const auto owner = std::make_shared<Copies>(Copies{std::move(configs_), buffer});
  for (SampleOwner& shard : owners_) shard.owner = owner;
}

}  // namespace mdsio
