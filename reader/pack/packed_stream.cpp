#include "reader/pack/packed_stream.h"

#include <numeric>

#include <mdsio/warning.h>

#include "base/executor.h"
#include "base/text.h"
#include "base/wait.h"
#include "reader/order/keyed.h"
#include "reader/shard/advice.h"
#include "reader/shard/scan.h"

namespace mdsio {
namespace {

// Every rank does this each time that it opens the stream.
constexpr std::uint64_t kMostDownloaded = 1 << 30, kMostReadQuietly = std::uint64_t{4} << 30;
/// What the requests for a shard's offsets count for.
constexpr std::uint64_t kRequestBytes = 1 << 20;

std::string count_command(const TokenColumn& column, const std::string& view) {
  const Pack& pack = column.pack();
  std::string command = cat("mds count-tokens ", argument_for_writing(column.source().store->url()),
                            ' ', shell_word(pack.column));
  if (pack.dtype) command += cat(" --dtype ", name_of(*pack.dtype));
  if (!view.empty()) command += cat(" --view ", shell_word(view));
  if (pack.method == Pack::Method::kConcat) return command;
  command += cat(" --best-fit ", pack.length, pack.separator ? " --separator" : "");
  if (pack.too_long != Pack::TooLong::kRefuse)
    command += cat(" --too-long ", name_of(pack.too_long));
  return command;
}

}  // namespace

ShardCount count_documents(const Pack& pack, std::span<const std::uint32_t> lengths) {
  ShardCount count{.documents = static_cast<std::uint32_t>(lengths.size())};
  if (pack.method == Pack::Method::kConcat) {
    count.tokens = std::accumulate(lengths.begin(), lengths.end(), std::uint64_t{0});
  } else {
    const order::ShardRows rows(shape_of(pack), lengths);
    count.tokens = rows.tokens();
    count.rows = rows.rows();
  }
  return count;
}

PackedStream::PackedStream(TokenColumn column, ReadOptions options, const std::string& view_name,
                           const std::function<bool()>& is_read_whole)
    : column_(std::move(column)),
      options_(std::move(options)),
      command_(count_command(column_, view_name)),
      shards_(column_.shards()) {
  const bool needs_only_totals = pack().method == Pack::Method::kConcat && view_name.empty();
  const CountTable table = needs_only_totals ? CountTable()
                                             : CountTable::load(*column_.source().store,
                                                                column_.table_name(pack(), true));
  std::vector<std::uint32_t> uncounted;
  for (std::uint32_t i = 0; i < shards_.size(); ++i) {
    shards_[i].shard = i;
    const std::uint32_t samples = column_.covered(i);
    if (samples == 0) continue;
    const bool is_known = samples == column_.entry(i).samples && !column_.needs_scan(i);
    if (const auto total = needs_only_totals && is_known ? column_.total(i) : std::nullopt) {
      set_count(shards_[i], {.tokens = *total, .documents = samples});
    } else if (const ShardCount* count = is_known ? table.find(column_.entry(i)) : nullptr) {
      set_count(shards_[i], *count);
    } else {
      uncounted.push_back(i);
    }
  }
  if (!uncounted.empty()) {
    check_cost(uncounted, is_read_whole);
    measure(uncounted);
  }
  for (std::size_t i = 1; i < shards_.size(); ++i) {
    shards_[i].first_document = shards_[i - 1].first_document + shards_[i - 1].documents;
  }
}

void PackedStream::set_count(PackedShard& shard, const ShardCount& count) const {
  shard.documents = count.documents;
  shard.tokens = count.tokens;
  shard.rows = count.rows;
  if (pack().method != Pack::Method::kConcat) return;
  if (pack().separator) shard.tokens += count.documents;
  shard.rows = order::divide_up(shard.tokens, pack().length);
}

void PackedStream::check_cost(std::span<const std::uint32_t> uncounted,
                              const std::function<bool()>& is_read_whole) const {
  const Store& store = *column_.source().store;
  const std::uint64_t limit = store.local_path({}) ? kMostReadQuietly : kMostDownloaded;
  const auto cost = [&](bool offsets_are_cheap) {
    std::uint64_t bytes = 0;
    for (const std::uint32_t i : uncounted) {
      const ShardEntry& entry = column_.entry(i);
      const std::uint64_t part = std::min(4 * entry.samples + kRequestBytes, entry.file().bytes);
      bytes += offsets_are_cheap && !column_.needs_scan(i) ? part : entry.file().bytes;
    }
    return bytes;
  };
  if (cost(false) <= limit || cost(!is_read_whole()) <= limit) return;
  const std::string message =
      cat(printable(store.url()), ": the tokens of ", uncounted.size(), " shards have not been ",
          "counted for this packing, and every rank would count them each time that it opens the ",
          "dataset. Run `", command_, "` once");
  if (!store.local_path({})) throw InvalidArgument(message);
  warn(message);
}

void PackedStream::measure(std::span<const std::uint32_t> uncounted) {
  for (const std::uint32_t i : uncounted) {
    if (column_.needs_scan(i)) scanned_.try_emplace(i);
  }
  const SampleReader reader = new_reader();
  blocking([&] {
    parallel_for(uncounted.size(), scan_threads(*column_.source().store), [&](std::size_t number) {
      const std::uint32_t i = uncounted[number];
      std::vector<std::uint32_t> lengths = column_.sample_lengths(i, reader, 0);
      if (column_.needs_scan(i)) order::encode_lengths(lengths, scanned_.at(i));
      set_count(shards_[i], count_documents(pack(), column_.documents(i, std::move(lengths))));
    });
  });
}

std::vector<std::uint32_t> PackedStream::lengths(const PackedShard& shard,
                                                 const SampleReader& reader,
                                                 std::uint32_t stream) const {
  const auto scanned = scanned_.find(shard.shard);
  std::vector<std::uint32_t> lengths = column_.documents(
      shard.shard, scanned != scanned_.end() ? order::decode_lengths(scanned->second)
                                             : column_.sample_lengths(shard.shard, reader, stream));
  const PackedShard& whole = shards_[shard.shard];
  if (lengths.size() != whole.documents) return {};
  lengths.erase(lengths.begin(), lengths.begin() + (shard.first_document - whole.first_document));
  lengths.resize(shard.documents);
  return lengths;
}

std::vector<PackedShard> PackedStream::shards(std::uint64_t first, std::uint64_t end) const {
  const auto end_of = [](const PackedShard& shard) {
    return shard.first_document + shard.documents;
  };
  std::vector<PackedShard> found(
      first == 0 ? shards_.begin() : std::ranges::upper_bound(shards_, first, {}, end_of),
      std::ranges::lower_bound(shards_, end, {}, &PackedShard::first_document));
  std::optional<SampleReader> reader;
  for (PackedShard& shard : found) {
    if (shard.first_document >= first && end_of(shard) <= end) continue;
    shard.documents = std::min(end_of(shard), end) - std::max(shard.first_document, first);
    shard.first_document = std::max(shard.first_document, first);
    if (!reader) reader = new_reader();
    blocking([&] { set_count(shard, count_documents(pack(), lengths(shard, *reader, 0))); });
  }
  return found;
}

order::ShardRows PackedStream::rows(const PackedShard& shard, const SampleReader& reader,
                                    std::uint32_t stream) const {
  order::ShardRows rows(shape_of(pack()), lengths(shard, reader, stream));
  if (rows.rows() == shard.rows && rows.tokens() == shard.tokens) return rows;
  throw CorruptData(
      cat(printable(column_.source().store->url(column_.entry(shard.shard).file().basename)),
          ": the shard has ", rows.tokens(), " tokens, but ", shard.tokens, " were counted. ",
          pack().aligned.empty() ? "" : "Is each aligned column as long as the tokens? ", "`",
          command_, " --replace` counts them anew"));
}

}  // namespace mdsio
