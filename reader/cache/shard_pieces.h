// The pieces of one shard that one user wants, and holds once they are loaded. Not thread-safe.
//
// A user opens the shard, wants the offsets of its samples, loads, wants the samples, and loads
// again. If the shard is opened anew meanwhile, the user begins again.
#pragma once

#include <vector>

#include "base/endian.h"
#include "format/layout.h"
#include "reader/cache/piece_loader.h"

namespace mdsio {

/// Bytes of a shard, from `begin` up to `end`.
struct Extent {
  std::uint32_t begin = 0, end = 0;
};

class ShardPieces {
 public:
  ShardPieces(ShardCache& cache, ShardHandle handle)
      : cache_(&cache), handle_(std::move(handle)), failures_(handle_.state->failures) {}

  const ShardHandle& handle() const { return handle_; }
  /// Throws the error of any work on the shard that has failed since this was made. So one
  /// time-out ends all waits, and whoever comes later tries again.
  void throw_if_failed() const;
  bool has_failed() const { return handle_.state->failures != failures_; }

  /// Whether the shard is open, as it was when the pieces were asked for.
  bool is_open() const { return open_ && !open_->is_replaced; }
  /// Lets go of all pieces, and returns whether the shard is open. Without a `fetcher` it only
  /// looks.
  bool open(Fetcher* fetcher, Urgency urgency);
  const std::shared_ptr<OpenShard>& shard() const { return open_; }
  const ShardLayout& layout() const { return open_->layout; }

  /// Adds the pieces that hold `extent`.
  void want(Extent extent) {
    if (extent.begin == extent.end) return;
    for (std::uint32_t number = layout().piece_at(extent.begin);; ++number) {
      if (places_[number] == 0) add(number);
      if (layout().pieces()[number].raw_end >= extent.end) return;
    }
  }
  /// Where the offsets of the samples from `first` up to `end` are.
  static Extent offsets_of(std::uint32_t first, std::uint32_t end) {
    return {static_cast<std::uint32_t>(offset_position(first)),
            static_cast<std::uint32_t>(offset_position(std::uint64_t{end} + 1))};
  }
  const std::vector<WantedPiece>& wanted() const { return wanted_; }

  /// Takes hold of the wanted pieces, so that they stay once they are loaded. True if all are
  /// ready.
  bool hold();
  /// load_pieces().
  bool load(Fetcher& fetcher, Urgency urgency, Sequel sequel = {}) {
    return load_pieces(fetcher, handle_, open_, wanted_, urgency, sequel);
  }

  /// These two wait. The second returns false if the shard has been opened anew.
  void open_and_wait(Fetcher& fetcher);
  bool load_and_wait(Fetcher& fetcher);

  // The rest needs the pieces that it reads to be ready.

  /// The place in wanted() of the piece that holds the byte at `offset`.
  std::size_t place_of(std::uint32_t offset) const {
    return places_[layout().piece_at(offset)] - 1;
  }
  /// The start of `extent`, as far as it lies in the piece at `place`.
  [[gnu::always_inline]] Bytes bytes_in(std::size_t place, Extent extent) const {
    const WantedPiece& wanted = wanted_[place];
    const Bytes piece = wanted.piece->bytes;
    read_mapped(piece, [&] { layout().check_in_place(piece, extent.begin, extent.end); });
    const std::size_t skip = extent.begin - layout().pieces()[wanted.number].raw_begin;
    return {piece.data() + skip,
            std::min<std::size_t>(extent.end - extent.begin, piece.size() - skip)};
  }
  void copy(Extent extent, char* out) const;

  /// Where the samples from `first` up to `end` are. Throws CorruptData.
  Extent extent_of(std::uint32_t first, std::uint32_t end) const {
    return checked(first, {offset_at(first), offset_at(end)});
  }
  Extent extent_of(std::uint32_t sample) const { return extent_of(sample, find_offsets(sample)); }
  /// The same in two steps. This one only tells the processor to load them.
  Bytes find_offsets(std::uint32_t sample) const {
    const Extent offsets = offsets_of(sample, sample + 1);
    const Bytes both = bytes_in(place_of(offsets.begin), offsets);
    __builtin_prefetch(both.data());
    return both;
  }
  Extent extent_of(std::uint32_t sample, Bytes both) const {
    if (both.size() < 8) return extent_of(sample, sample + 1);
    return checked(sample,
                   {mdsio::load<std::uint32_t>(both.data()), mdsio::load<std::uint32_t>(&both[4])});
  }

 private:
  void forget_failed_mapping() const;
  void add(std::uint32_t number);
  std::uint32_t offset_at(std::uint32_t sample) const;
  Extent checked(std::uint32_t sample, Extent extent) const {
    if (extent.begin < samples_begin_ || extent.begin > extent.end || extent.end > size_) {
      throw_bad_extent(sample, extent);
    }
    return extent;
  }
  void throw_bad_extent(std::uint32_t sample, Extent extent) const;

  ShardCache* cache_;
  ShardHandle handle_;
  std::uint64_t failures_;
  std::shared_ptr<OpenShard> open_;
  std::uint64_t samples_begin_ = 0, size_ = 0;
  std::vector<std::uint32_t> places_;  // For each piece, 0 or its place in wanted_ plus one.
  std::vector<WantedPiece> wanted_;
  std::size_t held_ = 0;
};

}  // namespace mdsio
