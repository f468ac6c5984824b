// The tables that point into other bytes: of a view, of counts of tokens, and of slices.
#include <mdsio/warning.h>

#include "base/text.h"
#include "index/view_files.h"
#include "reader/order/shard_rows.h"
#include "reader/pack/count_table.h"
#include "reader/shard/slice_reader.h"
#include "tests/fuzz/memory_store.h"
#include "tests/fuzz/targets.h"

namespace mdsio::fuzz {
namespace {

std::vector<ShardEntry> four_shards() {
  std::vector<ShardEntry> shards;
  for (const std::uint32_t samples : {70U, 0U, 9U, 100U}) {
    shards.push_back({.samples = samples, .raw = {cat("shard.", shards.size(), ".mds"), 900}});
  }
  return shards;
}

// How many samples the view covers, the size of its table, the table, and its file of bitmaps.
void run_view_table(Bytes input) {
  const StoredView view{.covered = take_choice(input, 200), .file = "table"};
  const std::size_t table_size = take_choice(input, 256);
  const Bytes table_file = input.substr(0, table_size);
  MemoryStore store;
  store.files[view.file] = with_repaired_checksum(table_file);
  const std::vector<ShardEntry> shards = four_shards();
  refuses<CorruptData>([&] {
    for (const std::string& file : bitmap_files(store, view)) {
      store.files.emplace(file, input.substr(table_file.size()));
    }
    const ViewTable table = load_view(store, view, shards);
    std::uint64_t covered = 0;
    for (std::size_t i = 0; i < table.entries.size(); ++i) {
      const Bitmap bits = load_bitmap(store, table, i);
      require(bits.size() <= shards.at(i).samples, "a bitmap is within its shard");
      require(bits.count() == table.entries[i].kept, "a bitmap has as many samples as its entry");
      covered += bits.size();
    }
    require(covered == view.covered, "the bitmaps cover what the view covers");
  });
}

std::vector<std::string> view_table_seeds() {
  ViewBuilder builder;
  for (const ShardEntry& shard : four_shards()) {
    Bitmap bits;
    for (std::uint64_t i = 0; i < shard.samples; ++i) bits.push_back(i < 9 || i % 3 == 0);
    builder.add(bits);
  }
  MemoryStore store;
  StoredView view;
  const std::string bitmaps = builder.finish(store, view).front();
  const std::string& table = store.files[view.file];
  const std::string files = cat(static_cast<char>(table.size()), table, store.files[bitmaps]);
  return {cat(static_cast<char>(view.covered), files), cat(static_cast<char>(100), files)};
}

// A table, which is then given one more entry. The same bytes serve as the lengths of documents.
void run_count_table(Bytes input) {
  MemoryStore store;
  store.files["table"] = with_repaired_checksum(input);
  const std::vector<ShardEntry> shards = four_shards();
  const WarningHandler handler = set_warning_handler([](const std::string&) {});
  const CountTable before = CountTable::load(store, "table");
  set_warning_handler(handler);
  const ShardCount added{.shard = identity_of(shards[0]), .tokens = 7};
  CountTable::add(store, "table", {&added, 1});
  const CountTable after = CountTable::load(store, "table");
  const ShardCount* found = after.find(shards[0]);
  require(found != nullptr && found->tokens == added.tokens, "a new count replaces an old one");
  require(before.find(shards[3]) == nullptr || after.find(shards[3]) != nullptr,
          "the other counts stay");

  const std::vector<std::uint32_t> lengths = order::decode_lengths(input);
  std::string encoded;
  order::encode_lengths(lengths, encoded);
  require(order::decode_lengths(encoded) == lengths, "lengths read back after they are written");
}

std::vector<std::string> count_table_seeds() {
  std::vector<ShardCount> counts;
  for (const ShardEntry& shard : four_shards()) counts.push_back({identity_of(shard), 300, 2, 1});
  MemoryStore store;
  CountTable::add(store, "table", counts);
  return {store.files["table"]};
}

// A smaller shard is read whole.
const std::string& sliced_text() {
  static const std::string text = [] {
    std::string lines;
    while (lines.size() < kLargestReadWhole + 5000) lines += cat("line ", lines.size() / 500, '\n');
    return lines;
  }();
  return text;
}

std::string in_slices(Codec codec) {
  const Bytes text = sliced_text();
  std::string file = frame_header(codec.kind, text.size()), entries;
  PieceTable table;
  for (std::size_t at = 0; at < text.size(); at += kPieceSize) {
    const Bytes raw = text.substr(at, kPieceSize);
    const std::size_t begin = file.size();
    file += compress_slices(codec, raw, kSmallestSlice, entries);
    table.push_back({begin, file.size(), at, at + raw.size(), checksum(raw), kSmallestSlice});
  }
  return file + frame_trailer(codec.kind, table, entries);
}

// A codec, a range near the end of a sound shard, and bits to flip from the end of its file on.
void run_slices(Bytes input) {
  static const char* const codecs[] = {"zstd:1", "lz4"};
  static const std::string files[] = {in_slices(Codec::parse(codecs[0])),
                                      in_slices(Codec::parse(codecs[1]))};
  const std::size_t choice = take_choice(input, 2);
  const Bytes text = sliced_text();
  const std::size_t begin = text.size() - 1 - 61 * take_choice(input, 256);
  const Bytes wanted = text.substr(begin, 1 + 37 * take_choice(input, 256));
  const auto store = std::make_shared<MemoryStore>();
  std::string& stored = store->files["zip"] = files[choice];
  const bool is_sound = input.empty();
  while (!input.empty()) {
    const std::size_t high = take_choice(input, 40), low = take_choice(input, 256);
    char& byte = stored[stored.size() - 1 - (high << 8 | low)];
    byte = static_cast<char>(byte ^ 1 << take_choice(input, 8));
  }
  const ShardEntry entry{std::make_shared<ShardConfig>(Schema(), codecs[choice]),
                         1,
                         {"raw", text.size()},
                         FileRecord{"zip", stored.size()}};
  const ShardFile file{.store = store, .entry = entry, .remote = true};
  const ShardLayout layout(file, Bytes(stored).substr(file.trailer().offset), false);
  Buffer got;
  if (layout.pieces().front().slice_size == 0 || refuses<CorruptData>([&] {
        SliceReader(layout).append(begin, begin + wanted.size(), got);
      })) {
    require(!is_sound, "a sound shard is read in slices");
    return;
  }
  require(got.view() == wanted, "the bytes that are given are right");
}

// The flips are in the last slice's entry, in one of the piece before, and in the last slice.
std::vector<std::string> slices_seeds() {
  using namespace std::string_literals;
  return {"\0\xFF\xFF"s, "\1\x60\x60", "\0\1\1\0\x43\0"s, "\1\x70\x70\0\x73\2"s,
          "\0\1\1\x20\x80\1"s};
}

}  // namespace

const Target kViewTable{"view_table", run_view_table, view_table_seeds};
const Target kCountTable{"count_table", run_count_table, count_table_seeds};
const Target kSlices{"slices", run_slices, slices_seeds};

}  // namespace mdsio::fuzz
