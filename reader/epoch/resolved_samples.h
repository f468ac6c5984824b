// Finds the bytes of a list of samples, fetching what is missing. Not thread-safe.
#pragma once

#include <span>
#include <vector>

#include <mdsio/sample.h>

#include "reader/cache/shard_pieces.h"
#include "reader/order/sample_source.h"

namespace mdsio {

/// What the resolved samples of one piece have in common.
struct SampleOwner {
  const Schema* schema = nullptr;
  std::shared_ptr<const void> owner;  ///< Keeps the schema and the samples' bytes alive.
  std::uint32_t stream = 0;
  /// Set if the samples' blocks are still to be checked. See Placement::checks_late().
  std::shared_ptr<const OpenShard> unchecked{};
};

struct ResolvedSample {
  Bytes bytes;
  const SampleOwner* shard = nullptr;
  std::uint64_t index = 0;

  /// A Sample that stays valid. This costs an atomic increment.
  Sample keep() const { return {*shard->schema, bytes, shard->owner}; }
};

/// Shuffled samples are far apart, so the processor is told to load each well before it is read.
inline void prefetch_after(std::span<const ResolvedSample> samples, std::size_t i) {
  constexpr std::size_t kLookAhead = 16;
  if (i + kLookAhead >= samples.size()) return;
  __builtin_prefetch(samples[i + kLookAhead].bytes.data());
  __builtin_prefetch(samples[i + kLookAhead].bytes.data() + 64);
}

class ResolvedSamples {
 public:
  /// Takes a handle on each shard. Opens nothing. With `copies`, the samples are copied out of
  /// their pieces, and only a bounded number of those is held at a time. Without `joins`, the
  /// samples lack their added columns.
  ResolvedSamples(ShardCache& cache, std::vector<SampleRef> refs, bool copies = false,
                  bool joins = true);
  ResolvedSamples(ResolvedSamples&&) = default;

  /// Lets `copies` leave the samples of a few local, uncompressed shards in their mappings.
  void borrow_mapped();
  /// Finds the samples whose pieces are loaded, without waiting. True if those were all.
  bool find_loaded(const Placement& placement);
  /// Finds the others.
  void fetch_rest(Fetcher& fetcher, const std::function<void()>& while_waiting = {});
  /// Takes the shards and pieces that the samples were found in, to be kept by the caller or not.
  std::vector<std::shared_ptr<const void>> take_sources() { return std::move(sources_); }
  /// Whether any sample lies in a file of the cache, which it keeps from being evicted.
  bool is_in_cache() const { return is_in_cache_; }
  /// Whether any lies in a mapped file. Whoever reads those must call check_mapped().
  bool is_mapped() const { return is_mapped_; }
  /// Whether any is not checked yet. Then nothing may be made of sample `i` without check(i).
  bool has_unchecked() const { return has_unchecked_; }
  /// Throws CorruptData. It is thread-safe, and costs little for a sample that has been checked.
  void check(std::size_t i) const;
  /// Copies the samples into one buffer, in their order, and releases their pieces.
  void pack();

  /// In the order asked for.
  std::span<const ResolvedSample> samples() const { return samples_; }
  /// The shards that they are in.
  const std::vector<std::uint32_t>& shards() const { return shards_; }
  std::string describe(std::size_t i) const { return cache_->table().describe(refs_[i]); }
  /// The columns that sample `i` shows. Null unless its stream has evolved.
  const EvolvedColumns* evolved_columns_of(std::size_t i) const {
    return cache_->table().streams()[samples_[i].shard->stream].evolved.get();
  }

 private:
  /// The samples of one shard, or some of them.
  struct Part {
    enum class Stage { kOpening, kOffsets, kSamples };

    ShardPieces pieces;
    std::span<std::uint32_t> positions;  // In refs_.
    Stage stage = Stage::kOpening;
    std::uint64_t held = 0;  // About so many bytes of pieces, once it has been let in.
    bool may_slice = true;
  };
  /// Some samples of one shard, which are to be read by slices.
  struct Sliced {
    ShardHandle handle;
    std::shared_ptr<OpenShard> open;
    std::span<std::uint32_t> positions;
    std::shared_ptr<Buffer> bytes{};  // Null if that has failed.
  };

  void split_into_parts();
  bool advance_all(Fetcher* fetcher, const Placement& placement);
  void advance_parts(Fetcher* fetcher, const Placement& placement);
  bool advance(Part& part, Fetcher* fetcher, const Placement& placement);
  bool let_in(Part& part);
  void want_offsets(Part& part) const;
  void take_samples(Part& part, const Placement& placement);
  void join();
  void add_copies(const ShardHandle& handle, const ShardEntry& entry,
                  std::span<const std::uint32_t> positions, const std::shared_ptr<Buffer>& bytes);

  // sparse_reads.cpp has these, which only random access uses.
  void prepare_in_place(const Part& part, bool of_offsets, const Placement& placement) const;
  /// Moves the samples of `part` that are best read by slices to `sliced_`.
  void set_aside_sliced(Part& part);
  void read_sliced();
  void read_slices(Sliced& sliced);

  ShardCache* cache_;
  // With added columns, `refs_` has the parts of these samples until they have been joined.
  std::vector<SampleRef> unjoined_;
  std::vector<SampleRef> refs_;
  bool copies_, borrows_ = false;
  std::vector<ResolvedSample> samples_;
  std::vector<SampleOwner> owners_;
  std::vector<std::uint32_t> shards_;
  std::vector<std::shared_ptr<const ShardConfig>> configs_;
  std::vector<std::shared_ptr<const void>> sources_;
  bool is_in_cache_ = false, is_mapped_ = false, is_packed_ = false, has_unchecked_ = false;

  // These are needed until all samples are found and checked.
  std::vector<std::uint32_t> positions_;  // Grouped by shard.
  std::vector<Extent> extents_;           // These two are in the order of refs_.
  std::vector<std::uint32_t> owner_of_;
  std::vector<Part> parts_;  // The unfinished ones.
  std::vector<Sliced> sliced_;
  std::uint64_t held_ = 0;
};

}  // namespace mdsio
