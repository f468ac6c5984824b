// The part of ResolvedSamples that reads no more than a few scattered samples need.
#include <algorithm>

#include "base/executor.h"
#include "reader/cache/mapping.h"
#include "reader/epoch/resolved_samples.h"
#include "reader/shard/slice_reader.h"

namespace mdsio {
namespace {

// A request costs about as much as a piece, and a piece stays in the cache.
constexpr std::uint32_t kMostSlicedReads = 2;
constexpr std::size_t kLocalSamplesPerTask = 64, kRemoteTasks = 32;
constexpr std::uint64_t kBytesPerThread = 2 << 20;

}  // namespace

void ResolvedSamples::prepare_in_place(const Part& part, bool of_offsets,
                                       const Placement& placement) const {
  const ShardPieces& pieces = part.pieces;
  if (pieces.layout().kind() != ShardLayout::Kind::kInPlace) return;
  const LoadedPiece& shard = *pieces.wanted().front().piece;
  if (shard.home != LoadedPiece::Home::kInPlace) return;
  std::uint64_t unchecked = 0;
  for (const std::uint32_t i : part.positions) {
    const Extent extent =
        of_offsets ? ShardPieces::offsets_of(refs_[i].sample, refs_[i].sample + 1) : extents_[i];
    const Bytes blocks = pieces.layout().unchecked(shard.bytes, extent.begin, extent.end);
    unchecked += blocks.size();
    // A page fault would read megabytes around them, and wait for one sample at a time.
    if (!blocks.empty()) warm_in_background(blocks);
  }
  const std::size_t useful_threads = unchecked / kBytesPerThread;
  if (of_offsets || useful_threads < 2 || placement.checks_late(cache_->table(), pieces.layout()))
    return;
  parallel_for(part.positions.size(), std::min(default_threads(), useful_threads),
               [&](std::size_t i) { pieces.bytes_in(0, extents_[part.positions[i]]); });
}

void ResolvedSamples::set_aside_sliced(Part& part) {
  const std::shared_ptr<OpenShard>& open = part.pieces.shard();
  const ShardLayout& layout = open->layout;
  if (!part.may_slice || layout.pieces().front().slice_size == 0) return;
  std::span<std::uint32_t> chosen = part.positions;
  if (layout.file().remote) {
    const auto piece_of = [&](std::uint32_t i) { return layout.piece_at(extents_[i].end - 1); };
    for (const std::uint32_t i : chosen) ++open->slots[piece_of(i)].sliced_reads;
    chosen = std::ranges::partition(chosen, [&](std::uint32_t i) {
      return open->slots[piece_of(i)].sliced_reads > kMostSlicedReads ||
             is_at_hand(*cache_, part.pieces.handle(), *open, piece_of(i));
    });
  }
  part.positions = part.positions.first(part.positions.size() - chosen.size());
  std::ranges::sort(chosen, {}, [&](std::uint32_t i) { return refs_[i].sample; });
  const std::size_t each = layout.file().remote ? 1 : kLocalSamplesPerTask;
  for (std::size_t at = 0; at < chosen.size(); at += each) {
    sliced_.push_back(
        {part.pieces.handle(), open, chosen.subspan(at, std::min(each, chosen.size() - at))});
  }
}

// The offsets of a remote shard have come from its pieces.
void ResolvedSamples::read_slices(Sliced& sliced) {
  const ShardFile& file = sliced.open->layout.file();
  SliceReader reader(sliced.open->layout);
  auto bytes = std::make_shared<Buffer>();
  std::uint64_t total = 0;
  for (const std::uint32_t i : sliced.positions) {
    Extent& extent = extents_[i];
    if (!file.remote) {
      const std::uint32_t sample = refs_[i].sample;
      bytes->resize(0);
      reader.append(offset_position(sample), offset_position(std::uint64_t{sample} + 2), *bytes);
      extent = {load<std::uint32_t>(bytes->data()), load<std::uint32_t>(bytes->data() + 4)};
      check_extent(sample, extent.begin, extent.end, file.entry.samples, file.entry.raw.bytes);
    }
    total += extent.end - extent.begin;
  }
  bytes->resize(0);
  bytes->reserve(total);
  for (const std::uint32_t i : sliced.positions)
    reader.append(extents_[i].begin, extents_[i].end, *bytes);
  sliced.bytes = std::move(bytes);
}

void ResolvedSamples::read_sliced() {
  const auto is_remote = [](const Sliced& sliced) { return sliced.open->layout.file().remote; };
  const std::size_t threads =
      std::ranges::any_of(sliced_, is_remote) ? kRemoteTasks : default_threads();
  parallel_for(sliced_.size(), threads, [&](std::size_t i) {
    try {
      read_slices(sliced_[i]);
    } catch (const NotFound&) {     // Ignored: reading by pieces finds a tail's successor.
    } catch (const CorruptData&) {  // Ignored: it also reports damage, or gets by it.
    }
  });
  for (const Sliced& sliced : std::exchange(sliced_, {})) {
    if (sliced.bytes) {
      add_copies(sliced.handle, sliced.open->layout.file().entry, sliced.positions, sliced.bytes);
      cache_->keep_idle(sliced.handle, sliced.open->anchor);
    } else {
      parts_.push_back(
          {.pieces = {*cache_, sliced.handle}, .positions = sliced.positions, .may_slice = false});
    }
  }
}

}  // namespace mdsio
