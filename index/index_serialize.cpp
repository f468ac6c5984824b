// Writes index.json, laid out as Mosaic's is.
#include <algorithm>

#include "base/json_text.h"
#include "base/text.h"
#include "format/hash.h"
#include "format/layout.h"
#include "index/index_json.h"
#include "index/shard_notes.h"
#include "index/state_json.h"

namespace mdsio {
namespace {

constexpr std::string_view kFingerprintHash = "xxh3_128";

void append_file_record(std::string& out, const FileRecord& file) {
  out += R"({"basename": )";
  append_json_string(out, file.basename);
  out.append(R"(, "bytes": )").append(std::to_string(file.bytes)).append(R"(, "hashes": {)");
  auto hashes = file.hashes.list();
  std::ranges::sort(hashes);
  for (const auto& [algorithm, hex] : hashes) {
    if (out.back() != '{') out += ", ";
    append_json_string(out, algorithm);
    out += ": ";
    append_json_string(out, hex);
  }
  out += "}}";
}

// An entry is its shard's config block with three more keys, all in sorted order.
class EntryWriter {
 public:
  void append(std::string& out, const ShardEntry& shard) {
    if (shard.config.get() != config_) {
      config_ = shard.config.get();
      text_ = config_json(*config_);
      cut_ = text_.rfind(R"("size_limit")");
    }
    out.append(text_, 0, cut_).append(R"("raw_data": )");
    append_file_record(out, shard.raw);
    out.append(R"(, "samples": )").append(std::to_string(shard.samples)).append(", ");
    out.append(text_, cut_, text_.size() - cut_ - 1).append(R"(, "zip_data": )");
    if (shard.zip) {
      append_file_record(out, *shard.zip);
    } else {
      out += "null";
    }
    out += '}';
  }

 private:
  const ShardConfig* config_ = nullptr;
  std::string text_;
  std::size_t cut_ = 0;
};

}  // namespace

std::string serialize_index(const Index& index) {
  std::string out = "{";
  for (const auto& [key, value] : index.other_keys) {
    append_json_string(out, key);
    out += cat(": ", value, ", ");
  }
  // The state comes first in the text, and has a hash of the entries.
  std::string entries;
  entries.reserve(600 * index.shards.size());
  EntryWriter writer;
  const auto hasher = Hasher::create(kFingerprintHash);
  append_json_list(entries, index.shards, [&](const ShardEntry& shard) {
    const std::size_t begin = entries.size();
    writer.append(entries, shard);
    hasher->update(Bytes(entries).substr(begin));
  });
  if (index.state.revision != 0)
    out += cat(R"("mdsio": )", serialize_state(index, hasher->hex()), ", ");
  out += R"("shards": )";
  out.reserve(out.size() + entries.size() + 32);
  out += entries;
  out += R"(, "version": 2})";
  return out;
}

std::string serialize_list(Index list) {
  if (const std::string notes = notes_to_text(list.shards); !notes.empty()) {
    list.other_keys[std::string(kListNotesKey)] = cat('"', notes, '"');
  }
  return serialize_index(list);
}

std::string fingerprint(std::span<const ShardEntry> shards) {
  const auto hasher = Hasher::create(kFingerprintHash);
  EntryWriter writer;
  std::string text;
  for (const ShardEntry& shard : shards) {
    text.clear();
    writer.append(text, shard);
    hasher->update(text);
  }
  return hasher->hex();
}

}  // namespace mdsio
