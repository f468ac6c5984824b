#include "index/state_json.h"

#include <nlohmann/json.hpp>

#include "format/text.h"
#include "index/index_json.h"
#include "store/access.h"

namespace mdsio {

using Json = nlohmann::json;

namespace {

std::int64_t to_millis(Time time) { return time.time_since_epoch().count(); }

std::uint64_t count_at(const Json& json, const char* key) {
  const Json& value = json.at(key);
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() > INT64_MAX / 2) {
    throw CorruptData(cat('"', key, "\" is not a count"));
  }
  return value;
}

Time time_at(const Json& json, const char* key) {
  return Time(std::chrono::milliseconds(count_at(json, key)));
}

}  // namespace

// nlohmann::json finds these by the namespace of their argument.

static void to_json(Json& json, const LogEntry& entry) {
  json = {{"id", entry.id},
          {"revision", entry.revision},
          {"time", to_millis(entry.time)},
          {"operation", entry.operation},
          {"samples", entry.samples},
          {"lineage", entry.lineage}};
}

static void from_json(const Json& json, LogEntry& entry) {
  entry = {.id = json.at("id"),
           .revision = count_at(json, "revision"),
           .time = time_at(json, "time"),
           .operation = json.at("operation"),
           .samples = count_at(json, "samples"),
           .lineage = json.at("lineage")};
}

static void to_json(Json& json, const Job& job) {
  json = {{"samples", job.samples}, {"commit", job.commit}};
  if (job.cursor) json["cursor"] = *job.cursor;
}

static void from_json(const Json& json, Job& job) {
  job = {.samples = count_at(json, "samples"), .commit = json.at("commit")};
  if (json.contains("cursor")) job.cursor = json["cursor"].get<std::string>();
}

static void to_json(Json& json, const RetiredFile& retired) {
  json = {{"file", retired.file}, {"time", to_millis(retired.time)}};
  if (!retired.lineage.empty()) json["lineage"] = retired.lineage;
}

static void from_json(const Json& json, RetiredFile& retired) {
  retired = {
      .file = json.at("file"), .time = time_at(json, "time"), .lineage = json.value("lineage", "")};
  if (!is_safe_key(retired.file)) {
    throw CorruptData(cat("the retired file ", quote(retired.file), " is outside the dataset"));
  }
}

void parse_state(std::string_view text, Index& index) {
  try {
    const Json json = Json::parse(text);
    if (const std::uint64_t version = count_at(json, "version"); version > kStateVersion) {
      index.read_only_reason = cat("a newer mdsio wrote it (format version ", version,
                                   "; this one knows ", kStateVersion, "). Upgrade mdsio");
      return;
    }
    if (json.at("fingerprint") != fingerprint(index.shards)) return;
    IndexState& state = index.state;
    json.at("lineage").get_to(state.lineage);
    state.revision = count_at(json, "revision");
    json.at("log").get_to(state.log);
    json.at("jobs").get_to(state.jobs);
    json.at("retired").get_to(state.retired);
    state.gc_cutoff = time_at(json, "gc_cutoff");
    state.gc_revision = count_at(json, "gc_revision");
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw CorruptData(printable(message.substr(message.find(']') + 2, 300)));
  }
}

std::string serialize_state(const Index& index) {
  const IndexState& state = index.state;
  const Json json = {{"version", kStateVersion},
                     {"fingerprint", fingerprint(index.shards)},
                     {"lineage", state.lineage},
                     {"revision", state.revision},
                     {"log", state.log},
                     {"jobs", state.jobs},
                     {"retired", state.retired},
                     {"gc_cutoff", to_millis(state.gc_cutoff)},
                     {"gc_revision", state.gc_revision}};
  // ASCII, because Mosaic reads the index in the locale's encoding.
  return json.dump(-1, ' ', true);
}

}  // namespace mdsio
