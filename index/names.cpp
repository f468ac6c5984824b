#include "index/names.h"

#include <algorithm>
#include <vector>

#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "format/block_checksums.h"
#include "format/codec.h"
#include "format/number.h"

namespace mdsio {
namespace {

constexpr std::size_t kTokenDigits = 12;

std::vector<std::string_view> split_at_dots(std::string_view name) {
  std::vector<std::string_view> parts;
  for (std::size_t dot = 0; dot != std::string_view::npos; name.remove_prefix(dot + 1)) {
    dot = name.find('.');
    parts.push_back(name.substr(0, dot));
  }
  return parts;
}

bool is_number(std::string_view part) {
  return !part.empty() && part.find_first_not_of("0123456789") == std::string_view::npos;
}

bool is_token(std::string_view part) {
  return part.size() == kTokenDigits &&
         part.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_codec_suffix(std::string_view part) {
  constexpr std::string_view kSuffixes[] = {"zstd", "lz4", "gz", "bz2", "br", "snappy"};
  return std::ranges::find(kSuffixes, part) != std::end(kSuffixes);
}

}  // namespace

void name_shard(ShardEntry& shard, std::uint64_t number, bool with_token) {
  const std::string digits = cat(number);
  shard.raw.basename = cat("shard.", std::string(5 - std::min<std::size_t>(digits.size(), 5), '0'),
                           digits, with_token ? '.' + random_token(kTokenDigits) : "", ".mds");
  if (shard.zip) {
    shard.zip->basename =
        cat(shard.raw.basename, '.', Codec::parse(shard.config->compression).suffix());
  }
}

std::string retired_index_name(std::uint64_t revision) {
  return cat("index.", revision, '.', random_token(kTokenDigits), ".old");
}

std::string rejects_name() { return cat("rejects.", random_token(kTokenDigits), ".jsonl"); }
std::string input_list_name() { return cat("inputs.", random_token(kTokenDigits), ".list"); }

std::string hidden_name(std::string_view kind, std::string_view suffix) {
  return cat(kHiddenFolder, '/', kind, '.', random_token(kTokenDigits), '.', suffix);
}

std::string tagged_index_name(std::uint64_t revision) {
  return cat(kHiddenFolder, '/', retired_index_name(revision));
}

std::uint64_t revision_in_name(std::string_view key) {
  const auto parts = split_at_dots(basename_of(key));
  return parts.size() < 2 ? 0 : parse_exactly<std::uint64_t>(parts[1]).value_or(0);
}

bool is_shard_name(std::string_view key) {
  auto parts = split_at_dots(basename_of(key));
  if (is_codec_suffix(parts.back())) parts.pop_back();
  return (parts.size() == 3 || (parts.size() == 4 && is_token(parts[2]))) && parts[0] == "shard" &&
         is_number(parts[1]) && parts[1].size() >= 5 && parts.back() == "mds";
}

std::string_view shard_of_checksums(std::string_view key) {
  if (!key.ends_with(kChecksumsSuffix)) return {};
  key.remove_suffix(kChecksumsSuffix.size());
  return key.ends_with(".mds") && is_shard_name(key) ? key : std::string_view();
}

bool is_unique_shard_name(std::string_view key) {
  return is_shard_name(key) && is_token(split_at_dots(basename_of(key))[2]);
}

bool is_rejects_name(std::string_view key) {
  return basename_of(key).starts_with("rejects.") && is_our_name(key);
}

bool is_our_name(std::string_view key) {
  const std::string_view name = basename_of(key);
  if (is_shard_name(name) || is_checksums_name(name) ||
      (name.starts_with('.') && name.ends_with(kTemporarySuffix))) {
    return true;
  }
  const auto parts = split_at_dots(name);
  if (parts.size() == 3 && is_token(parts[1])) {
    return (basename_of(folder_of(key)) == kHiddenFolder &&
            (parts[2] == "list" || parts[2] == "bits")) ||
           (parts[0] == "rejects" && parts[2] == "jsonl") ||
           (parts[0] == "inputs" && parts[2] == "list");
  }
  return parts.size() == 4 && parts[0] == "index" && is_number(parts[1]) && is_token(parts[2]) &&
         parts[3] == "old";
}

std::vector<std::string> files_of(std::span<const ShardEntry> shards) {
  std::vector<std::string> files;
  files.reserve(shards.size());
  for (const ShardEntry& shard : shards) files.push_back(shard.file().basename);
  return files;
}

std::string_view folder_of(std::string_view key) {
  const std::size_t slash = key.rfind('/');
  return key.substr(0, slash == std::string_view::npos ? 0 : slash);
}

bool lies_within(std::string_view key, const Folders& folders) {
  for (key = folder_of(key); !key.empty(); key = folder_of(key)) {
    if (folders.contains(key)) return true;
  }
  return false;
}

std::string_view basename_of(std::string_view key) { return key.substr(key.rfind('/') + 1); }

}  // namespace mdsio
