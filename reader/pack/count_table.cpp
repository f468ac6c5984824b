#include "reader/pack/count_table.h"

#include <mdsio/warning.h>

#include "base/endian.h"
#include "base/random.h"
#include "base/text.h"
#include "format/hash.h"
#include "index/index_json.h"
#include "index/names.h"
#include "reader/order/keyed.h"
#include "reader/pack/pack_options.h"
#include "store/access.h"

namespace mdsio {
namespace {

constexpr std::string_view kHeader{"MDST\1\0\0\0", 8};  // With the version.
constexpr std::size_t kEntryBytes = 52;
constexpr std::string_view kRemedy = "`mds count-tokens --replace` counts the tokens anew";

std::string file_name(std::uint64_t number, std::string_view suffix) {
  std::string bytes;
  append_le(bytes, number);
  return cat(kHiddenFolder, "/counts.", to_hex(bytes), '.', suffix);
}

std::string serialize(std::span<const ShardCount> counts) {
  std::string out(kHeader);
  for (const auto& [shard, tokens, documents, rows, lengths] : counts) {
    for (const auto n : {shard, tokens, lengths.file, lengths.offset, lengths.checksum}) {
      append_le(out, n);
    }
    for (const auto n : {lengths.size, documents, rows}) append_le(out, n);
  }
  append_le(out, checksum(out));
  return out;
}

std::optional<std::vector<ShardCount>> parse(Bytes bytes) {
  if (!bytes.starts_with(kHeader) || bytes.size() % kEntryBytes != kHeader.size() + 8 ||
      checksum(bytes.substr(0, bytes.size() - 8)) != load<std::uint64_t>(bytes.end() - 8)) {
    return std::nullopt;
  }
  std::vector<ShardCount> counts(bytes.size() / kEntryBytes);
  const char* at = bytes.data() + kHeader.size();
  const auto take = [&]<class... T>(T&... fields) {
    ((fields = load<T>(std::exchange(at, at + sizeof(T)))), ...);
  };
  for (auto& [shard, tokens, documents, rows, lengths] : counts) {
    take(shard, tokens, lengths.file, lengths.offset, lengths.checksum, lengths.size, documents,
         rows);
  }
  return counts;
}

}  // namespace

std::uint64_t identity_of(const ShardEntry& shard) {
  std::uint64_t identity =
      order::derive(checksum(shard.raw.basename), shard.raw.bytes, shard.samples);
  for (const auto& [algorithm, hex] : shard.raw.hashes.list()) identity ^= checksum(hex);
  return identity;
}

std::string CountTable::name(const Pack& pack, DType stored, std::string_view view) {
  const std::string rows = pack.method == Pack::Method::kConcat ? pack.column : describe_rows(pack);
  return file_name(checksum(cat(size_of(stored), '\n', view, '\n', rows)), "table");
}

CountTable CountTable::load(Store& store, const std::string& name) {
  CountTable table;
  try {
    const std::optional<Object> object = store.get(name, kMaxIndexBytes);
    if (!object) return table;
    if (auto counts = parse(object->data.view())) {
      table.counts_ = std::move(*counts);
    } else {
      warn(cat(printable(store.url(name)), ": these counts of tokens are damaged, or of a newer ",
               "mdsio, and are not used. ", kRemedy));
    }
  } catch (const AccessDenied&) {
    // Ignored: that is what a store says of a missing file to a reader who may not list it.
  }
  return table;
}

void CountTable::add(Store& store, const std::string& name, std::span<const ShardCount> counts) {
  for (bool is_stored = counts.empty(); !is_stored;) {
    const std::optional<Object> object = store.get(name, kMaxIndexBytes);
    std::vector<ShardCount> all(counts.begin(), counts.end());
    if (const auto known = object ? parse(object->data.view()) : std::nullopt) {
      all.insert(all.end(), known->begin(), known->end());
    }
    std::ranges::stable_sort(all, {}, &ShardCount::shard);
    all.erase(std::ranges::unique(all, {}, &ShardCount::shard).begin(), all.end());
    const std::string bytes = serialize(all);
    is_stored = (object ? store.replace(name, bytes, object->version)
                        : store.create(name, BytesPayload(bytes)))
                    .has_value();
  }
}

const ShardCount* CountTable::find(const ShardEntry& shard) const {
  if (counts_.empty()) return nullptr;
  const std::uint64_t identity = identity_of(shard);
  const auto found = std::ranges::lower_bound(counts_, identity, {}, &ShardCount::shard);
  return found != counts_.end() && found->shard == identity ? &*found : nullptr;
}

void store_lengths(Store& store, std::span<const std::string> encoded,
                   std::span<ShardCount> counts) {
  std::string all;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    counts[i].lengths = {.offset = all.size(),
                         .checksum = checksum(encoded[i]),
                         .size = static_cast<std::uint32_t>(encoded[i].size())};
    all += encoded[i];
  }
  if (all.empty()) return;
  std::uint64_t file = 0;
  const auto new_name = [&] { return file_name(file = checksum(random_token(32)), "lengths"); };
  create_unique(store, new_name, BytesPayload(all));
  for (ShardCount& count : counts) count.lengths.file = file;
}

std::string load_lengths(Store& store, const ShardCount::Lengths& where) {
  const std::string name = file_name(where.file, "lengths");
  try {
    const Buffer bytes = read_range(store, name, {where.offset, where.size});
    if (checksum(bytes.view()) == where.checksum) return std::string(bytes.view());
    throw CorruptData(cat(printable(store.url(name)), ": these lengths of documents are damaged"));
  } catch (const NotFound& error) {
    throw NotFound(cat(error.what(), ". ", kRemedy));
  } catch (const CorruptData& error) {
    throw CorruptData(cat(error.what(), ". ", kRemedy));
  }
}

}  // namespace mdsio
