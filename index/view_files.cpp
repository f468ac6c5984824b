#include "index/view_files.h"

#include <algorithm>

#include "base/endian.h"
#include "base/text.h"
#include "format/codec.h"
#include "format/hash.h"
#include "index/index_json.h"
#include "index/names.h"
#include "store/access.h"

namespace mdsio {
namespace {

constexpr std::string_view kMagic = "MDSV";
constexpr std::uint32_t kVersion = 1;
constexpr std::size_t kEntryBytes = 36;

std::string serialize(const ViewTable& table) {
  std::string out(kMagic);
  append_le(out, kVersion);
  append_le<std::uint32_t>(out, table.files.size());
  for (const std::string& file : table.files) {
    append_le<std::uint8_t>(out, file.size());
    out += file;
  }
  for (const ViewEntry& entry : table.entries) {
    if (entry.covered == 0) continue;
    for (const auto n : {entry.covered, entry.kept, entry.bits, entry.file, entry.size}) {
      append_le(out, n);
    }
    append_le(out, entry.offset);
    append_le(out, entry.checksum);
  }
  append_le(out, checksum(out));
  return out;
}

// The result has no entries for empty shards.
ViewTable parse(Bytes bytes) {
  const auto take = [&](std::size_t size) {
    if (size > bytes.size()) throw CorruptData("it is cut short");
    return std::exchange(bytes, bytes.substr(size)).substr(0, size);
  };
  const auto u32 = [&] { return load<std::uint32_t>(take(4).data()); };
  const auto u64 = [&] { return load<std::uint64_t>(take(8).data()); };
  if (bytes.size() < 8 || !bytes.starts_with(kMagic)) throw CorruptData("it is no view's table");
  const auto stored = load<std::uint64_t>(bytes.end() - 8);
  bytes.remove_suffix(8);
  if (checksum(bytes) != stored) throw CorruptData("it fails its checksum");
  take(kMagic.size());
  if (u32() != kVersion) throw CorruptData("a newer mdsio wrote it");
  ViewTable table;
  for (std::uint32_t count = u32(); count > 0; --count) {
    table.files.emplace_back(take(static_cast<std::uint8_t>(take(1)[0])));
    if (!is_safe_key(table.files.back())) throw CorruptData("it names a file outside the dataset");
  }
  table.entries.reserve(bytes.size() / kEntryBytes);
  while (!bytes.empty()) {
    const ViewEntry entry{u32(), u32(), u32(), u32(), u32(), u64(), u64()};
    if (entry.kept > entry.covered ||
        (!entry.is_uniform() && (entry.file >= table.files.size() || entry.bits < entry.covered))) {
      throw CorruptData("an entry contradicts itself");
    }
    table.entries.push_back(entry);
  }
  return table;
}

[[noreturn]] void refuse(const Store& store, const std::string& file, std::string_view cause) {
  throw CorruptData(cat(store.url(file), ": this file of a view is damaged: ", cause,
                        ". `mds view --replace` makes the view anew"));
}

ViewTable read_table(Store& store, const StoredView& view) {
  const auto object = store.get(view.file, kMaxIndexBytes);
  if (!object) throw NotFound(cat(store.url(view.file), ": this table of a view is missing"));
  try {
    return parse(object->data.view());
  } catch (const CorruptData& error) {
    refuse(store, view.file, error.what());
  }
}

}  // namespace

std::vector<std::string> bitmap_files(Store& store, const StoredView& view) {
  return read_table(store, view).files;
}

ViewTable load_view(Store& store, const StoredView& view, std::span<const ShardEntry> shards) {
  ViewTable table = read_table(store, view);
  truncate(store, table, view.covered);
  std::vector<ViewEntry> entries;
  entries.reserve(table.entries.size());
  std::uint64_t covered = 0;
  for (const ViewEntry& entry : table.entries) {
    while (entries.size() < shards.size() && shards[entries.size()].samples == 0) {
      entries.emplace_back();
    }
    const std::uint64_t samples =
        entries.size() < shards.size() ? shards[entries.size()].samples : 0;
    if (entry.covered != std::min(samples, view.covered - covered)) break;
    covered += entries.emplace_back(entry).covered;
  }
  if (covered != view.covered) refuse(store, view.file, "it does not fit the dataset's shards");
  table.entries = std::move(entries);
  return table;
}

void truncate(Store& store, ViewTable& table, std::uint64_t samples) {
  std::size_t count = 0;
  for (; count < table.entries.size() && samples > 0; ++count) {
    ViewEntry& entry = table.entries[count];
    if (entry.covered > samples) {
      if (!entry.is_uniform()) {
        Bitmap bits = load_bitmap(store, table, count);
        bits.resize(samples);
        entry.kept = bits.count();
      } else if (entry.kept > 0) {
        entry.kept = samples;
      }
      entry.covered = samples;
    }
    samples -= entry.covered;
  }
  table.entries.resize(count);
}

Bitmap load_bitmap(Store& store, const ViewTable& table, std::size_t shard) {
  const ViewEntry& entry = table.entries.at(shard);
  if (entry.is_uniform()) return {entry.covered, entry.kept != 0};
  const std::string& file = table.files[entry.file];
  const Buffer stored = read_range(store, file, {entry.offset, entry.size});
  if (checksum(stored.view()) != entry.checksum) {
    refuse(store, file, cat("the bitmap of shard ", shard, " fails its checksum"));
  }
  const std::uint64_t size = (std::uint64_t{entry.bits} + 7) / 8;
  if (size_in_header(Codec::Kind::kZstd, stored.view()).value_or(size) != size) {
    refuse(store, file, "a bitmap contradicts its size");
  }
  std::string bytes(size, '\0');
  try {
    decompress(Codec::Kind::kZstd, stored.view(), bytes);
  } catch (const CorruptData& error) {
    refuse(store, file, error.what());
  }
  Bitmap bits(entry.covered, Bytes(bytes));
  if (bits.count() != entry.kept) refuse(store, file, "a bitmap contradicts its count");
  return bits;
}

void ViewBuilder::add(const Bitmap& bits) {
  ViewEntry& entry = table_.entries.emplace_back();
  entry.covered = bits.size();
  entry.kept = bits.count();
  if (entry.is_uniform()) return;
  const std::string packed = compress(Codec::parse("zstd"), bits.bytes());
  if (!bitmaps_) bitmaps_.emplace();
  entry.bits = entry.covered;
  entry.file = table_.files.size();
  entry.size = packed.size();
  entry.offset = bitmaps_->append(packed).offset;
  entry.checksum = checksum(packed);
}

std::vector<std::string> ViewBuilder::drop_unused_files() {
  std::vector<std::string> old = std::exchange(table_.files, {}), unused;
  std::vector<bool> is_used(old.size() + 1);
  for (const ViewEntry& entry : table_.entries) {
    if (!entry.is_uniform()) is_used[entry.file] = true;
  }
  std::vector<std::uint32_t> numbers;
  for (std::size_t i = 0; i < old.size(); ++i) {
    numbers.push_back(table_.files.size());
    (is_used[i] ? table_.files : unused).push_back(std::move(old[i]));
  }
  numbers.push_back(table_.files.size());  // Of the file that finish() adds.
  for (ViewEntry& entry : table_.entries) entry.file = entry.is_uniform() ? 0 : numbers[entry.file];
  return unused;
}

std::vector<std::string> ViewBuilder::finish(Store& store, StoredView& view) {
  std::vector<std::string> stored;
  if (bitmaps_) {
    stored.push_back(create_unique(store, [] { return hidden_name("view", "bits"); }, *bitmaps_));
    table_.files.push_back(stored.back());
  }
  view.covered = view.kept = 0;
  for (const ViewEntry& entry : table_.entries) {
    view.covered += entry.covered;
    view.kept += entry.kept;
  }
  const std::string bytes = serialize(table_);
  view.file = create_unique(store, [] { return hidden_name("view", "list"); }, BytesPayload(bytes));
  stored.push_back(view.file);
  return stored;
}

}  // namespace mdsio
