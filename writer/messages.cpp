#include "writer/messages.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "format/pieces.h"
#include "index/names.h"
#include "index/shard_notes.h"

namespace mdsio {
namespace {

using Json = nlohmann::json;

constexpr int kVersion = 1;

template <class Read>
auto parse(std::string_view text, const char* kind, Read read) {
  try {
    const Json json = Json::parse(text);
    if (!json.contains(kind)) throw InvalidArgument("it is something else");
    if (json[kind] != kVersion) {
      throw InvalidArgument("its version is not known. Install one version of mdsio on all nodes");
    }
    return read(json);
  } catch (const std::exception& error) {
    throw InvalidArgument(
        cat("the ", kind, ' ', quote(text, 40), " cannot be read: ", printable(error.what())));
  }
}

std::uint64_t count_at(const Json& json, const char* key) {
  if (!json.at(key).is_number_unsigned()) throw InvalidArgument(cat(key, " is not a count"));
  return json[key];
}

Json file_json(const FileRecord& file) {
  Json hashes = Json::object();
  for (const auto& [algorithm, hex] : file.hashes.list()) hashes[std::string(algorithm)] = hex;
  return {{"basename", file.basename}, {"bytes", file.bytes}, {"hashes", std::move(hashes)}};
}

FileRecord read_file(const Json& json) {
  FileRecord file{.basename = json.at("basename"), .bytes = count_at(json, "bytes")};
  if (!is_shard_name(file.basename) || basename_of(file.basename) != file.basename) {
    throw InvalidArgument(cat(quote(file.basename), " is not the name of a shard"));
  }
  for (const auto& [algorithm, hex] : json.at("hashes").items()) {
    file.hashes.add(algorithm, hex.get_ref<const std::string&>());
  }
  return file;
}

}  // namespace

std::string to_text(const WritePlan& plan) {
  const WriterOptions& options = plan.options;
  if (find_invalid_utf8(options.local) != std::string::npos) {
    throw InvalidArgument(cat("the local folder ", quote(options.local), " is not UTF-8"));
  }
  return Json{{"plan", kVersion},
              {"write", plan.write},
              {"columns", options.columns},
              {"compression", options.compression.value()},
              {"hashes", options.hashes.value()},
              {"size_limit", options.size_limit.value()},
              {"max_samples", options.max_samples},
              {"piece_size", options.piece_size.value_or(kPieceSize)},
              {"local", options.local},
              {"keep_local", options.keep_local},
              {"retry", options.retry},
              {"max_workers", options.max_workers}}
      .dump();
}

WritePlan parse_plan(std::string_view text) {
  return parse(text, "plan", [](const Json& json) {
    return WritePlan{
        json.at("write"),
        {.columns = json.at("columns").get<Columns>(),
         .compression = json.at("compression").get<std::string>(),
         .hashes = json.at("hashes").get<std::vector<std::string>>(),
         .size_limit = count_at(json, "size_limit"),
         .max_samples = count_at(json, "max_samples"),
         .local = json.at("local"),
         .keep_local = json.at("keep_local"),
         .retry = json.at("retry"),
         .max_workers = json.at("max_workers"),
         .piece_size = json.contains("piece_size") ? count_at(json, "piece_size") : kPieceSize}};
  });
}

std::string to_text(const Receipt& receipt) {
  Json shards = Json::array();
  for (const ShardEntry& shard : receipt.shards) {
    shards.push_back({{"samples", shard.samples}, {"raw", file_json(shard.raw)}});
    if (shard.zip) shards.back()["zip"] = file_json(*shard.zip);
  }
  Json json{{"receipt", kVersion},
            {"write", receipt.write},
            {"partition", receipt.partition},
            {"shards", std::move(shards)}};
  if (auto notes = notes_to_text(receipt.shards); !notes.empty()) json["notes"] = std::move(notes);
  if (!receipt.columns.empty()) json["columns"] = receipt.columns;
  if (!receipt.counters.empty()) json["counters"] = receipt.counters;
  return json.dump();
}

Receipt parse_receipt(std::string_view text) {
  return parse(text, "receipt", [](const Json& json) {
    Receipt receipt{json.at("write"), count_at(json, "partition"),
                    json.value("columns", Columns())};
    for (const Json& shard : json.at("shards").get_ref<const Json::array_t&>()) {
      receipt.shards.push_back(
          {.samples = count_at(shard, "samples"), .raw = read_file(shard.at("raw"))});
      if (shard.contains("zip")) receipt.shards.back().zip = read_file(shard["zip"]);
    }
    notes_from_text(json.value("notes", ""), receipt.shards);
    receipt.counters = json.value("counters", Counters());
    return receipt;
  });
}

}  // namespace mdsio
