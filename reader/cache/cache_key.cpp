#include "reader/cache/cache_key.h"

#include <charconv>
#include <cinttypes>
#include <cstdio>

#include "base/text.h"
#include "format/hash.h"

namespace mdsio {
namespace {

constexpr std::size_t kIdDigits = 32;

ShardId id_in(std::string_view hex) {
  ShardId id{};
  std::from_chars(hex.data(), hex.data() + 16, id[0], 16);
  std::from_chars(hex.data() + 16, hex.data() + kIdDigits, id[1], 16);
  return id;
}

}  // namespace

bool is_named_by_hash(const ShardEntry& shard) {
  for (const std::string& name : known_hashes(shard.raw.hashes)) {
    if (shard.raw.hashes.find(name)->size() >= 16) return true;  // 32 bits collide too soon.
  }
  return false;
}

ShardId shard_id(const ShardEntry& shard, std::string_view version) {
  std::string identity = cat(shard.samples, ' ', shard.raw.bytes, ' ', shard.file().bytes);
  for (const FileRecord* record : {&shard.raw, &shard.file()}) {
    for (const auto& [name, hex] : record->hashes.list()) identity += cat(' ', name, '=', hex);
  }
  return id_in(hash_hex("xxh3_128", cat(identity, '\n', version)));
}

std::string CacheKey::name() const {
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%02" PRIx64 "/%016" PRIx64 "%016" PRIx64 ".%u.%s",
                shard[0] >> 56, shard[0], shard[1], piece, form == Form::kRaw ? "raw" : "stored");
  return text.data();
}

std::optional<CacheKey> CacheKey::parse(const std::string& basename) {
  if (basename.size() <= kIdDigits) return std::nullopt;
  CacheKey key{.shard = id_in(basename),
               .form = basename.ends_with(".raw") ? Form::kRaw : Form::kStored};
  std::from_chars(&basename[kIdDigits + 1], basename.data() + basename.size(), key.piece);
  return key.name().substr(3) == basename ? std::optional(key) : std::nullopt;
}

}  // namespace mdsio
