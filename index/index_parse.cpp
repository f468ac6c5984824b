// Reads index.json with simdjson's on-demand parser, which builds no tree: an index can hold a
// million entries.
#include <simdjson.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/json_text.h"
#include "base/text.h"
#include "format/codec.h"
#include "format/layout.h"
#include "index/index_json.h"
#include "index/raw_sizes.h"
#include "index/shard_notes.h"
#include "index/state_json.h"
#include "store/access.h"

namespace mdsio {
namespace {

namespace json = simdjson::ondemand;
static_assert(Buffer::kPadding >= simdjson::SIMDJSON_PADDING);

constexpr std::string_view kConfigKeys[] = {"column_encodings", "column_names", "column_sizes",
                                            "compression",      "format",       "hashes",
                                            "size_limit",       "version"};

std::string_view raw_text(json::value value) {
  std::string_view text = simdjson::to_json_string(value);
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

bool take_null(json::value& value) {
  return value.type().value() == json::json_type::null &&
         value.raw_json_token().starts_with("null");
}

std::vector<std::string> strings(json::value value) {
  std::vector<std::string> items;
  for (auto item : value.get_array()) items.emplace_back(item.get_string().value());
  return items;
}

std::optional<std::uint64_t> optional_count(json::value value) {
  if (take_null(value)) return std::nullopt;
  return value.get_uint64().value();
}

// Runs `read`, and prefixes the message of any error with `place()`.
template <class Place, class Read>
auto with_context(Place place, Read read) {
  try {
    return read();
  } catch (const simdjson::simdjson_error& error) {
    throw CorruptData(cat(place(), ": ", error.what()));
  } catch (const Error& error) {
    throw CorruptData(cat(place(), ": ", error.what()));
  }
}

// Calls `read(key, value)` for each field, and prefixes the message of any error with the key.
template <class Read>
void read_fields(json::object object, Read read) {
  for (json::field field : object) {
    const std::string_view key = field.unescaped_key();
    with_context([&] { return quote(key); }, [&] { read(key, field.value()); });
  }
}

void check_version(json::value value) {
  if (const std::uint64_t version = value.get_uint64(); version != 2) {
    throw CorruptData(cat("only version 2 can be read, not ", version));
  }
}

Schema make_schema(const std::vector<std::string>& names, const std::vector<std::string>& encodings,
                   const std::vector<std::optional<std::uint64_t>>& sizes) {
  if (names.size() != encodings.size() || names.size() != sizes.size()) {
    throw CorruptData("column_names, column_encodings and column_sizes differ in length");
  }
  std::vector<Column> columns;
  std::set<std::string_view> seen;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto place = [&] { return "column " + quote(names[i]); };
    with_context(place, [&] {
      columns.push_back({names[i], Encoding::from_index(encodings[i], sizes[i])});
      if (!seen.insert(names[i]).second) throw CorruptData("it is named twice");
    });
  }
  return Schema(std::move(columns));
}

// Sorts the digests as a commit does, so that an entry compares equal after a round trip.
Digests read_digests(json::value value) {
  Digests digests;
  std::size_t count = 0;
  for (json::field hash : value.get_object()) {
    const std::string_view algorithm = hash.unescaped_key();
    digests.add(algorithm, hash.value().get_string());
    ++count;
  }
  if (count < 2) return digests;
  auto pairs = digests.list();
  std::ranges::sort(pairs);
  Digests sorted;
  for (const auto& [algorithm, hex] : pairs) sorted.add(algorithm, hex);
  return sorted;
}

FileRecord read_file_record(json::value value, std::string& unknown_key) {
  FileRecord file;
  unsigned found = 0;
  for (json::field field : value.get_object()) {
    const std::string_view key = field.unescaped_key();
    if (key == "basename") {
      file.basename = field.value().get_string().value();
      found |= 1;
    } else if (key == "bytes") {
      file.bytes = field.value().get_uint64();
      found |= 2;
    } else if (key == "hashes") {
      file.hashes = read_digests(field.value());
    } else {
      unknown_key = key;
    }
  }
  if (found != 3) throw CorruptData(R"(it needs "basename" and "bytes")");
  if (!is_safe_key(file.basename)) {
    throw CorruptData(cat("the name ", quote(file.basename), " is outside the dataset"));
  }
  return file;
}

void check_entry(const ShardEntry& shard) {
  if (shard.raw.basename.empty()) throw CorruptData("\"raw_data\" is missing");
  if (shard.raw.bytes > kMaxShardBytes || shard.file().bytes > 2 * kMaxShardBytes) {
    throw CorruptData(cat("its ", format_size(std::max(shard.raw.bytes, shard.file().bytes)),
                          " pass the format's limit of 4 GiB"));
  }
  const std::uint64_t room = lacks_raw_size(shard) ? kMaxShardBytes : shard.raw.bytes;
  if (shard.samples > kMaxShardBytes || offset_position(shard.samples + 1) > room) {
    throw CorruptData(cat(room, " bytes cannot hold ", shard.samples, " samples"));
  }
  if (shard.zip.has_value() == shard.config->compression.empty()) {
    throw CorruptData(R"("compression" and "zip_data" must both be null, or neither)");
  }
}

class EntryReader {
 public:
  ShardEntry read(json::value value) {
    ShardEntry shard;
    bool counted = false;
    config_text_ = "{";
    read_fields(value.get_object(), [&](std::string_view key, json::value& field) {
      if (key == "samples") {
        shard.samples = field.get_uint64();
        counted = true;
      } else if (key == "raw_data") {
        shard.raw = read_file_record(field, unknown_key_);
      } else if (key == "zip_data") {
        if (!take_null(field)) shard.zip = read_file_record(field, unknown_key_);
      } else if (std::ranges::find(kConfigKeys, key) != std::end(kConfigKeys)) {
        if (config_text_.size() > 1) config_text_ += ',';
        config_text_.append("\"").append(key).append("\":").append(raw_text(field));
      } else {
        unknown_key_ = key;
      }
    });
    config_text_ += '}';
    shard.config = shared_config();
    if (!counted) throw CorruptData("\"samples\" is missing");
    check_entry(shard);
    return shard;
  }

  /// An unknown key found in an entry or a file record. Empty if there was none.
  const std::string& unknown_key() const { return unknown_key_; }

 private:
  // Most entries repeat their neighbour's settings, so each distinct text is parsed once.
  std::shared_ptr<const ShardConfig> shared_config() {
    if (last_ == nullptr || last_->first != config_text_) {
      auto& known = *configs_.try_emplace(config_text_).first;
      if (!known.second) known.second = std::make_shared<ShardConfig>(parse_config(config_text_));
      last_ = &known;
    }
    return last_->second;
  }

  using Configs = std::unordered_map<std::string, std::shared_ptr<const ShardConfig>>;
  Configs configs_;
  const Configs::value_type* last_ = nullptr;
  std::string config_text_;
  std::string unknown_key_;
};

void read_shards(json::value value, Index& index) {
  EntryReader reader;
  index.shards.clear();
  for (json::value entry : value.get_array()) {
    index.shards.push_back(with_context([&] { return cat("entry ", index.shards.size()); },
                                        [&] { return reader.read(entry); }));
  }
  if (!reader.unknown_key().empty()) {
    index.read_only_reason =
        cat("a shard's entry has the unknown key ", quote(reader.unknown_key()),
            ", which would be lost. Remove it, or move it to the top level");
  }
}

void check_syntax(Bytes text) {
  if (const auto error = find_json_error(text)) {
    const Bytes before = text.substr(0, error->offset);
    throw CorruptData(cat("it is not JSON: ", error->cause, " at line ",
                          std::ranges::count(before, '\n') + 1, ", column ",
                          before.size() - before.rfind('\n')));
  }
}

Index read_document(Bytes text) {
  Index index;
  std::optional<std::string_view> state;
  std::string_view notes;
  bool has_shards = false;
  json::parser parser;
  json::document document =
      parser.iterate(text.data(), text.size(), text.size() + Buffer::kPadding);
  read_fields(document.get_object(), [&](std::string_view key, json::value& field) {
    if (key == "shards") {
      read_shards(field, index);
      has_shards = true;
    } else if (key == "version") {
      check_version(field);
    } else if (key == kListNotesKey) {
      notes = field.get_string();
    } else {
      const std::string_view value = raw_text(field);
      check_syntax(value);
      if (key == "mdsio") {
        state = value;
      } else {
        index.other_keys[std::string(key)] = value;
      }
    }
  });
  if (document.current_location().error() == simdjson::SUCCESS) {
    throw CorruptData("more text follows the index");
  }
  if (!has_shards) throw CorruptData("it has no \"shards\", so it is not an MDS index");
  notes_from_text(notes, index.shards);
  if (state) with_context([] { return "\"mdsio\""; }, [&] { parse_state(*state, index); });
  return index;
}

}  // namespace

ShardConfig parse_config(Bytes text) {
  check_syntax(text);
  const simdjson::padded_string padded(text);
  json::parser parser;
  ShardConfig config;
  std::string format;
  std::optional<std::vector<std::string>> names;
  std::vector<std::string> encodings;
  std::vector<std::optional<std::uint64_t>> sizes;
  const auto read_field = [&](std::string_view key, json::value value) {
    if (key == "column_names") names = strings(value);
    if (key == "column_encodings") encodings = strings(value);
    if (key == "column_sizes") {
      for (json::value size : value.get_array()) sizes.push_back(optional_count(size));
    }
    if (key == "compression" && !take_null(value)) {
      config.compression = value.get_string().value();
      Codec::parse(config.compression);
    }
    if (key == "format") format = value.get_string().value();
    if (key == "hashes") config.hashes = strings(value);
    if (key == "size_limit") config.size_limit = optional_count(value);
    if (key == "version") check_version(value);
  };
  try {
    json::document document = parser.iterate(padded);
    read_fields(document.get_object(), read_field);
  } catch (const simdjson::simdjson_error& error) {
    throw CorruptData(cat("its settings: ", error.what()));
  }
  if (format != "mds") {
    throw CorruptData(cat("the shard's format is ", quote(format), "; only \"mds\" can be read"));
  }
  if (!names) throw CorruptData("\"column_names\" is missing");
  config.schema = make_schema(*names, encodings, sizes);
  return config;
}

Index parse_index(const Buffer& text, std::string_view where) {
  const Bytes body = text.view().substr(bom_size(text.view()));
  const auto place = [&] { return where; };
  return with_context(place, [&] {
    try {
      if (body.empty()) throw CorruptData("the file is empty");
      return read_document(body);
    } catch (const std::exception&) {
      check_syntax(body);  // Unlike simdjson, this reports line and column.
      throw;
    }
  });
}

}  // namespace mdsio
