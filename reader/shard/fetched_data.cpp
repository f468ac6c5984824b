#include "reader/shard/fetched_data.h"

#include <algorithm>

#include "base/executor.h"
#include "format/hash.h"
#include "reader/shard/fetch.h"

namespace mdsio {
namespace {

// A file this small costs less whole than by the three round trips of a range read.
constexpr std::uint64_t kLargestFetchedWhole = 1 << 20;
// The stored bytes in one request. A long one hides a remote store's delay; short ones share the
// decompression of a local file evenly between threads.
constexpr std::uint64_t kRemoteRunBytes = 8 << 20, kLocalRunBytes = 1 << 20;

class FetchedData final : public ShardData {
 public:
  template <class Room>
  FetchedData(ShardFile from, Placement placement, Room room, std::shared_ptr<BufferPool> buffers)
      : ShardData(std::move(from), placement),
        blocks_(origin(), std::move(room)),
        buffers_(std::move(buffers)) {}

  bool is_cut_short() const override { return blocks_.file() && blocks_.file()->is_cut_short(); }

  void fill(std::size_t threads) override {
    if (is_complete()) return;
    cut();
    std::vector<std::size_t> all(blocks_.table().size());
    for (std::size_t block = 0; block < all.size(); ++block) all[block] = block;
    ensure(std::move(all), threads);
    check();
  }

  std::vector<Bytes> fetch(std::span<const std::uint32_t> samples, std::size_t threads) override {
    if (is_complete()) return ShardData::fetch(samples, threads);
    cut();
    // Blocks of an uncompressed file have no checksums.
    if (!origin().entry.zip && !origin().validate_hash.empty()) {
      return ShardData::fetch(samples, threads);
    }
    std::vector<std::size_t> needed = guess_blocks(samples);
    if (!is_sparse(needed)) return ShardData::fetch(samples, threads);
    needed.clear();
    for (const std::uint32_t sample : samples) add_blocks(needed, offset_position(sample), 8);
    if (!ensure_if_sparse(needed, threads)) return ShardData::fetch(samples, threads);

    const Bytes shard = blocks_.shard();
    std::vector<Bytes> found;
    needed.clear();
    for (const std::uint32_t sample : samples) {
      const auto begin = load<std::uint32_t>(&shard[offset_position(sample)]);
      const auto end = load<std::uint32_t>(&shard[offset_position(sample + std::uint64_t{1})]);
      origin().naming(
          [&] { check_extent(sample, begin, end, origin().entry.samples, shard.size()); });
      add_blocks(needed, begin, end - begin);
      found.push_back(shard.substr(begin, end - begin));
    }
    return ensure_if_sparse(needed, threads) ? found : ShardData::fetch(samples, threads);
  }

 private:
  bool wants_ranges() const {
    return origin().entry.file().bytes > kLargestFetchedWhole && !*origin().ignores_ranges;
  }
  bool uses_ranges() const {
    return wants_ranges() && !piece_failed_ && (blocks_.has_pieces() || !origin().entry.zip);
  }

  void cut() {
    if (is_refused_) std::rethrow_exception(refusal_);
    if (blocks_.is_cut()) return;
    blocks_.await([&] {
      if (blocks_.is_cut()) return true;
      Blocks::Claim claim(blocks_);
      if (!claim.take_all()) return false;
      if (blocks_.is_cut()) return true;
      const Codec::Kind codec = origin().codec();
      const bool may_have_blocks =
          codec == Codec::Kind::kNone || codec == Codec::Kind::kZstd || codec == Codec::Kind::kLz4;
      if (!wants_ranges() || !may_have_blocks) {
        claim.cut({});
      } else if (fetch_first(origin(), blocks_, claim)) {
        matched_hash_ = true;
      }
      return true;
    });
  }

  void add_blocks(std::vector<std::size_t>& blocks, std::uint64_t offset,
                  std::uint64_t size) const {
    const PieceTable& table = blocks_.table();
    if (size == 0) return;
    for (std::size_t block = find_piece(table, offset);
         block < table.size() && table[block].raw_begin < offset + size; ++block) {
      if (blocks.empty() || blocks.back() != block) blocks.push_back(block);
    }
  }

  // Where the samples would begin if all had one size. Their true offsets cost a round trip.
  std::vector<std::size_t> guess_blocks(std::span<const std::uint32_t> samples) const {
    const ShardEntry& entry = origin().entry;
    std::vector<std::size_t> blocks;
    for (const std::uint32_t sample : samples) {
      add_blocks(blocks, sample * entry.raw.bytes / entry.samples, 1);
    }
    return blocks;
  }

  // Leaves the missing blocks in `needed`, sorted. False if it is better to have the whole shard.
  bool is_sparse(std::vector<std::size_t>& needed) const {
    std::ranges::sort(needed);
    needed.erase(std::unique(needed.begin(), needed.end()), needed.end());
    std::erase_if(needed, [&](std::size_t block) { return blocks_.is_ready({block, block + 1}); });
    return 2 * (needed.size() + blocks_.count_ready()) <= blocks_.table().size() + 2;
  }

  // False, with nothing done, if it is better to have the whole shard.
  bool ensure_if_sparse(std::vector<std::size_t>& needed, std::size_t threads) {
    if (!is_sparse(needed)) return false;
    if (!uses_ranges()) {
      // Where the whole file would be fetched, it is checked whole too.
      const auto& file = blocks_.file();
      const auto is_cached = [&](std::size_t block) { return file->mark(block) != 0; };
      if (!file || !std::ranges::all_of(needed, is_cached)) return false;
    }
    ensure(needed, threads);
    return true;
  }

  // Joins sorted blocks into the runs that one request each fetches.
  std::vector<BlockRange> join(const std::vector<std::size_t>& blocks) const {
    const PieceTable& table = blocks_.table();
    const std::uint64_t limit = origin().remote ? kRemoteRunBytes : kLocalRunBytes;
    std::vector<BlockRange> runs;
    for (const std::size_t block : blocks) {
      if (runs.empty() || runs.back().end != block ||
          table[block].zip_end - table[runs.back().first].zip_begin > limit) {
        runs.push_back({block, block});
      }
      ++runs.back().end;
    }
    return runs;
  }

  // First does all that nobody else is doing, and only then waits for the others.
  void ensure(std::vector<std::size_t> needed, std::size_t threads) {
    std::erase_if(needed, [&](std::size_t block) { return blocks_.is_ready({block, block + 1}); });
    const std::vector<BlockRange> runs = join(needed);
    bool is_first = true;
    blocks_.await([&] {
      const std::size_t helpers = std::exchange(is_first, false) && uses_ranges() ? threads : 1;
      parallel_for(runs.size(), helpers, [&](std::size_t i) { try_run(runs[i]); });
      const auto is_done = [&] {
        return std::ranges::all_of(runs, [&](BlockRange run) { return blocks_.is_ready(run); });
      };
      if (!is_done() && !uses_ranges()) try_whole();
      return is_done();
    });
  }

  void try_run(BlockRange run) {
    Blocks::Claim claim(blocks_);
    // Taking a block also finds it if it is in the cache.
    for (const BlockRange missing : claim.take(run)) {
      if (uses_ranges() && !fetch_run(origin(), blocks_, claim, missing, *buffers_)) {
        piece_failed_ = true;
      }
    }
  }

  void try_whole() {
    Blocks::Claim claim(blocks_);
    if (claim.take_all() && fetch_whole(origin(), blocks_, claim)) matched_hash_ = true;
  }

  // The pieces of a local file have passed their own checks. What is downloaded, or kept under the
  // name of its hash, must have that hash.
  void check_hash() const {
    const auto& file = blocks_.file();
    const FileRecord& raw = origin().entry.raw;
    const std::string hash = origin().hash_for(raw);
    if (hash.empty() || (file && file->is_sealed(hash))) return;
    if (!file && !origin().remote && origin().validate_hash.empty() && blocks_.has_pieces()) return;
    if (!matched_hash_) origin().check_hash(raw, hash, hash_hex(hash, blocks_.shard()));
    if (file) CacheFile::Editor(*file).seal(hash);
  }

  void check() {
    const std::lock_guard lock(check_mutex_);
    if (is_refused_) std::rethrow_exception(refusal_);
    if (is_complete()) return;
    try {
      check_hash();
      set_complete(blocks_.shard());
    } catch (const CorruptData&) {
      if (blocks_.file()) blocks_.file()->discard();
      refusal_ = std::current_exception();
      is_refused_ = true;
      throw;
    }
  }

  Blocks blocks_;
  std::shared_ptr<BufferPool> buffers_;
  std::atomic<bool> piece_failed_ = false;
  std::atomic<bool> matched_hash_ = false;
  std::mutex check_mutex_;
  std::exception_ptr refusal_;  // Set before is_refused_, and once.
  std::atomic<bool> is_refused_ = false;
};

}  // namespace

std::shared_ptr<ShardData> fetch_into_memory(ShardFile origin, std::shared_ptr<Buffer> memory,
                                             std::shared_ptr<BufferPool> buffers) {
  return std::make_shared<FetchedData>(std::move(origin), ShardData::Placement::kMemory,
                                       std::move(memory), std::move(buffers));
}

std::shared_ptr<ShardData> fetch_into_cache(ShardFile origin, CacheFile file,
                                            std::shared_ptr<BufferPool> buffers) {
  return std::make_shared<FetchedData>(std::move(origin), ShardData::Placement::kCache,
                                       std::move(file), std::move(buffers));
}

}  // namespace mdsio
