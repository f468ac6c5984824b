#include "reader/shard/fetched_data.h"

#include <algorithm>
#include <numeric>

#include "base/executor.h"
#include "reader/shard/fetch.h"

namespace mdsio {
namespace {

// Up to this size, one request for the whole file beats the three round trips of a range read.
constexpr std::uint64_t kLargestFetchedWhole = 1 << 20;
// The stored bytes in one request. A long one hides a remote store's delay; short ones share the
// decompression of a local file evenly between threads.
constexpr std::uint64_t kRemoteRangeBytes = 8 << 20, kLocalRangeBytes = 1 << 20;

class FetchedData final : public ShardData {
 public:
  FetchedData(ShardFile stored, std::shared_ptr<Buffer> memory, std::optional<CacheFile> cached,
              std::shared_ptr<BufferPool> buffers)
      : ShardData(std::move(stored), cached ? Placement::kCache : Placement::kMemory),
        blocks_(file(), std::move(memory), std::move(cached)),
        buffers_(std::move(buffers)) {}

  bool is_truncated() const override {
    return blocks_.cached() && blocks_.cached()->is_truncated();
  }

  void fill(std::size_t threads) override {
    if (is_complete()) return;
    divide();
    std::vector<std::size_t> all(blocks_.table().size());
    std::iota(all.begin(), all.end(), 0);
    ensure(std::move(all), threads);
    check();
  }

  std::vector<Bytes> fetch(std::span<const std::uint32_t> samples, std::size_t threads) override {
    if (is_complete()) return ShardData::fetch(samples, threads);
    divide();
    // Blocks of an uncompressed file have no checksums.
    if (!file().entry.zip && !file().validate_hash.empty()) {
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
      file().with_context(
          [&] { check_extent(sample, begin, end, file().entry.samples, shard.size()); });
      add_blocks(needed, begin, end - begin);
      found.push_back(shard.substr(begin, end - begin));
    }
    return ensure_if_sparse(needed, threads) ? found : ShardData::fetch(samples, threads);
  }

 private:
  bool wants_ranges() const {
    return file().entry.file().bytes > kLargestFetchedWhole && !*file().ignores_ranges;
  }
  bool uses_ranges() const {
    return wants_ranges() && !piece_failed_ && (blocks_.has_pieces() || !file().entry.zip);
  }

  void divide() {
    if (is_damaged_) std::rethrow_exception(damage_);
    if (blocks_.is_divided()) return;
    blocks_.await([&] {
      if (blocks_.is_divided()) return true;
      Blocks::Claim claim(blocks_);
      if (!claim.take_all()) return false;
      if (blocks_.is_divided()) return true;
      if (!wants_ranges() || (file().entry.zip && !file().may_have_pieces())) {
        claim.divide({});
      } else if (fetch_first(file(), blocks_, claim)) {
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
    const ShardEntry& entry = file().entry;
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
      // Without ranges, only blocks that are already in the cache can be used alone.
      const auto& cached = blocks_.cached();
      const auto is_cached = [&](std::size_t block) { return cached->checksum_of(block) != 0; };
      if (!cached || !std::ranges::all_of(needed, is_cached)) return false;
    }
    ensure(needed, threads);
    return true;
  }

  // Joins sorted blocks into the ranges that one request each fetches.
  std::vector<BlockRange> join(const std::vector<std::size_t>& blocks) const {
    const PieceTable& table = blocks_.table();
    const std::uint64_t limit = file().remote ? kRemoteRangeBytes : kLocalRangeBytes;
    std::vector<BlockRange> ranges;
    for (const std::size_t block : blocks) {
      if (ranges.empty() || ranges.back().end != block ||
          table[block].zip_end - table[ranges.back().first].zip_begin > limit) {
        ranges.push_back({block, block});
      }
      ++ranges.back().end;
    }
    return ranges;
  }

  // Fetches the `needed` blocks that nobody else has claimed, then waits for the rest.
  void ensure(std::vector<std::size_t> needed, std::size_t threads) {
    std::erase_if(needed, [&](std::size_t block) { return blocks_.is_ready({block, block + 1}); });
    const std::vector<BlockRange> ranges = join(needed);
    bool is_first = true;
    blocks_.await([&] {
      const std::size_t helpers = std::exchange(is_first, false) && uses_ranges() ? threads : 1;
      parallel_for(ranges.size(), helpers, [&](std::size_t i) { try_range(ranges[i]); });
      const auto is_done = [&] {
        return std::ranges::all_of(ranges,
                                   [&](BlockRange range) { return blocks_.is_ready(range); });
      };
      if (!is_done() && !uses_ranges()) try_whole();
      return is_done();
    });
  }

  void try_range(BlockRange range) {
    Blocks::Claim claim(blocks_);
    // Taking a block also finds it if it is in the cache.
    for (const BlockRange missing : claim.take(range)) {
      if (uses_ranges() && !fetch_range(file(), blocks_, claim, missing, *buffers_)) {
        piece_failed_ = true;
      }
    }
  }

  void try_whole() {
    Blocks::Claim claim(blocks_);
    if (claim.take_all() && fetch_whole(file(), blocks_, claim)) matched_hash_ = true;
  }

  // The checksums of its pieces are enough for a local file. A download must match its hash, and
  // so must a file in the cache, which is named after that hash.
  void check_hash() const {
    const auto& cached = blocks_.cached();
    const std::string hash = file().hash_for(file().entry.raw);
    if (hash.empty() || (cached && cached->is_sealed(hash))) return;
    if (!cached && !file().remote && file().validate_hash.empty() && blocks_.has_pieces()) return;
    if (!matched_hash_) file().check_hash(blocks_.shard());
    if (cached) CacheFile::Editor(*cached).seal(hash);
  }

  void check() {
    const std::lock_guard lock(check_mutex_);
    if (is_damaged_) std::rethrow_exception(damage_);
    if (is_complete()) return;
    try {
      check_hash();
      set_complete(blocks_.shard());
    } catch (const CorruptData&) {
      if (blocks_.cached()) blocks_.cached()->discard();
      damage_ = std::current_exception();
      is_damaged_ = true;
      throw;
    }
  }

  Blocks blocks_;
  std::shared_ptr<BufferPool> buffers_;
  std::atomic<bool> piece_failed_ = false;
  std::atomic<bool> matched_hash_ = false;
  std::mutex check_mutex_;
  std::exception_ptr damage_;  // Set before is_damaged_, and once.
  std::atomic<bool> is_damaged_ = false;
};

}  // namespace

std::shared_ptr<ShardData> fetch_on_demand(ShardFile file, std::shared_ptr<Buffer> memory,
                                           std::optional<CacheFile> cached,
                                           std::shared_ptr<BufferPool> buffers) {
  return std::make_shared<FetchedData>(std::move(file), std::move(memory), std::move(cached),
                                       std::move(buffers));
}

}  // namespace mdsio
