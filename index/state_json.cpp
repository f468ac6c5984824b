#include "index/state_json.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "index/index_json.h"
#include "index/report.h"
#include "index/shard_notes.h"
#include "store/access.h"

namespace mdsio {

using Json = nlohmann::json;

namespace {

// Only a state with tags, views or added columns has version 2, which release 0.1.0 cannot change.
constexpr std::uint64_t kNewestStateVersion = 2, kInputListVersion = 1;

std::int64_t to_millis(Time time) { return time.time_since_epoch().count(); }

std::uint64_t count_at(const Json& json, const std::string& key) {
  const Json& value = json.at(key);
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() > kMaxCount) {
    throw CorruptData(cat(quote(key), " is not a count"));
  }
  return value;
}

Time time_at(const Json& json, const char* key) {
  return Time(std::chrono::milliseconds(count_at(json, key)));
}

std::string file_in(const Json& json) {
  std::string file = json.at("file");
  if (!is_safe_key(file))
    throw CorruptData(cat("the file ", quote(file), " is outside the dataset"));
  return file;
}

// Keys that most datasets do not need are left out where they are empty.
template <class T>
void put_optional(Json& json, const char* key, const T& value) {
  if (value != T()) json[key] = value;
}

template <class T>
void get_optional(const Json& json, const char* key, T& value) {
  if (json.contains(key)) json.at(key).get_to(value);
}

std::uint64_t count_or_zero(const Json& json, const char* key) {
  return json.contains(key) ? count_at(json, key) : 0;
}

template <class Container>
void put_unless_empty(Json& json, const char* key, const Container& items) {
  if (!items.empty()) json[key] = items;
}

bool has_records(const IndexState& state) {
  return !state.jobs.empty() || !state.inputs.empty() || state.report != Report();
}

std::map<std::string, std::uint64_t> counts_at(const Json& json, const char* key) {
  std::map<std::string, std::uint64_t> counts;
  get_optional(json, key, counts);
  for (const auto& count : counts) count_at(json.at(key), count.first);
  return counts;
}

[[noreturn]] void throw_corrupt(const Json::exception& error) {
  const std::string_view message = error.what();
  throw CorruptData(printable(message.substr(message.find(']') + 2, 300)));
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
  put_optional(json, "inputs", entry.inputs);
  put_optional(json, "input_count", entry.input_count);
}

static void from_json(const Json& json, LogEntry& entry) {
  entry = {.id = json.at("id"),
           .revision = count_at(json, "revision"),
           .time = time_at(json, "time"),
           .operation = json.at("operation"),
           .samples = count_at(json, "samples"),
           .lineage = json.at("lineage")};
  get_optional(json, "inputs", entry.inputs);
  entry.input_count = count_or_zero(json, "input_count");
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
  put_optional(json, "tail_bytes", retired.tail_bytes);
}

static void from_json(const Json& json, RetiredFile& retired) {
  retired = {
      .file = file_in(json), .time = time_at(json, "time"), .lineage = json.value("lineage", "")};
  retired.tail_bytes = count_or_zero(json, "tail_bytes");
}

static void to_json(Json& json, const EarlierRevisions& earlier) {
  json = {{"lineage", earlier.lineage},
          {"first", earlier.first},
          {"count", earlier.count},
          {"samples", earlier.samples},
          {"added", earlier.added}};
}

static void from_json(const Json& json, EarlierRevisions& earlier) {
  earlier = {.lineage = json.at("lineage"),
             .first = count_at(json, "first"),
             .count = count_at(json, "count"),
             .samples = count_at(json, "samples"),
             .added = json.at("added")};
}

static void to_json(Json& json, const RejectsFile& rejects) {
  json = {{"file", rejects.file}, {"bytes", rejects.bytes}};
  put_optional(json, "revision", rejects.revision);
}

static void from_json(const Json& json, RejectsFile& rejects) {
  rejects = {file_in(json), count_at(json, "bytes"), count_or_zero(json, "revision")};
}

static void to_json(Json& json, const Report& report) {
  json = {{"accepted", report.accepted}};
  put_optional(json, "rejected", report.rejected);
  put_optional(json, "counters", report.counters);
  put_optional(json, "rejects", report.rejects);
}

static void from_json(const Json& json, Report& report) {
  report.accepted = count_at(json, "accepted");
  report.rejected = counts_at(json, "rejected");
  report.counters = counts_at(json, "counters");
  get_optional(json, "rejects", report.rejects);
}

static void to_json(Json& json, const InputRecord& input) {
  json = {{"head", input.head}, {"rows", input.rows}, {"content", input.content}};
  put_optional(json, "source", input.source);
  put_optional(json, "stamp", input.stamp);
  put_optional(json, "job", input.job);
  put_optional(json, "revision", input.revision);
  if (input.first_revision != input.revision) json["first_revision"] = input.first_revision;
}

static void from_json(const Json& json, InputRecord& input) {
  json.at("head").get_to(input.head);
  input.rows = count_at(json, "rows");
  json.at("content").get_to(input.content);
  get_optional(json, "source", input.source);
  get_optional(json, "stamp", input.stamp);
  get_optional(json, "job", input.job);
  input.revision = count_or_zero(json, "revision");
  input.first_revision =
      json.contains("first_revision") ? count_at(json, "first_revision") : input.revision;
}

static void to_json(Json& json, const InputList& list) {
  json = {{"file", list.file}, {"records", list.records}};
}

static void from_json(const Json& json, InputList& list) {
  list.records = count_at(json, "records");
  list.file = file_in(json);
}

static void to_json(Json& json, const TaggedRevision& tag) {
  json = {{"revision", tag.revision},
          {"time", to_millis(tag.time)},
          {"lineage", tag.lineage},
          {"samples", tag.samples},
          {"file", tag.file}};
}

static void from_json(const Json& json, TaggedRevision& tag) {
  tag = {.revision = count_at(json, "revision"),
         .time = time_at(json, "time"),
         .lineage = json.at("lineage"),
         .samples = count_at(json, "samples"),
         .file = file_in(json)};
}

static void to_json(Json& json, const StoredView& view) {
  json = {{"id", view.id},
          {"revision", view.revision},
          {"covered", view.covered},
          {"kept", view.kept},
          {"file", view.file}};
  put_optional(json, "where", view.where);
  put_optional(json, "unique", view.unique);
}

static void from_json(const Json& json, StoredView& view) {
  view = {.id = json.at("id"),
          .revision = count_at(json, "revision"),
          .where = json.value("where", ""),
          .unique = json.value("unique", ""),
          .covered = count_at(json, "covered"),
          .kept = count_at(json, "kept"),
          .file = file_in(json)};
}

static void to_json(Json& json, const ColumnGroup& group) {
  json = {{"id", group.id},    {"revision", group.revision}, {"columns", group.columns},
          {"job", group.job},  {"covered", group.covered},   {"bytes", group.bytes},
          {"file", group.file}};
}

static void from_json(const Json& json, ColumnGroup& group) {
  group = {.id = json.at("id"),
           .revision = count_at(json, "revision"),
           .columns = json.at("columns"),
           .job = json.at("job"),
           .covered = count_at(json, "covered"),
           .bytes = count_at(json, "bytes"),
           .file = file_in(json)};
}

static void to_json(Json& json, const Undo& undo) {
  json = {{"first", undo.first}, {"begin", to_millis(undo.begin)}};
  if (undo.last != undo.first) json.update({{"last", undo.last}, {"end", to_millis(undo.end)}});
  for (const auto& [name, job] : undo.jobs) json["jobs"][name] = job ? Json(*job) : Json();
  if (undo.report) json["report"] = *undo.report;
  put_optional(json, "covered", undo.covered);
}

static void from_json(const Json& json, Undo& undo) {
  const bool is_single = !json.contains("last");
  undo = {.first = count_at(json, "first"),
          .last = count_at(json, is_single ? "first" : "last"),
          .begin = time_at(json, "begin"),
          .end = time_at(json, is_single ? "begin" : "end"),
          .covered = counts_at(json, "covered")};
  if (json.contains("jobs")) {
    for (const auto& [name, job] : json["jobs"].items()) {
      undo.jobs[name] = job.is_null() ? std::nullopt : std::optional(job.get<Job>());
    }
  }
  if (json.contains("report")) json["report"].get_to(undo.report.emplace());
}

void parse_state(std::string_view text, Index& index) {
  try {
    const Json json = Json::parse(text);
    if (const std::uint64_t version = count_at(json, "version"); version > kNewestStateVersion) {
      index.read_only_reason = cat("a newer mdsio wrote it (format version ", version,
                                   "; this one knows ", kNewestStateVersion, "). Upgrade mdsio");
      return;
    }
    IndexState& state = index.state;
    get_optional(json, "tags", state.tags);  // Each has an index of its own.
    if (json.at("fingerprint") != fingerprint(index.shards)) {
      // Whatever has been edited, readers may still be using these files.
      get_optional(json, "retired", state.retired);
      return;
    }
    json.at("lineage").get_to(state.lineage);
    state.revision = count_at(json, "revision");
    json.at("log").get_to(state.log);
    json.at("jobs").get_to(state.jobs);
    json.at("retired").get_to(state.retired);
    state.gc_cutoff = time_at(json, "gc_cutoff");
    state.gc_revision = count_at(json, "gc_revision");
    get_optional(json, "history", state.history);
    get_optional(json, "inferred", state.inferred);
    get_optional(json, "nullable_text", state.nullable_text);
    if (json.contains("adopted")) state.adopted = time_at(json, "adopted");
    get_optional(json, "inputs", state.inputs);
    get_optional(json, "input_lists", state.input_lists);
    get_optional(json, "report", state.report);
    get_optional(json, "part_reports", state.part_reports);
    if (json.contains("part_rejects")) json.at("part_rejects").get_to(state.part_rejects.emplace());
    get_optional(json, "views", state.views);
    get_optional(json, "groups", state.groups);
    get_optional(json, "undo", state.undo);
    notes_from_text(json.value("shard_notes", ""), index.shards);
    state.undo_from = has_records(state) ? state.revision : 0;
    if (json.contains("undo_from")) state.undo_from = count_at(json, "undo_from");
  } catch (const Json::exception& error) {
    throw_corrupt(error);
  }
}

std::string serialize_state(const Index& index, const std::string& fingerprint) {
  const IndexState& state = index.state;
  const bool is_plain = state.tags.empty() && state.views.empty() && state.groups.empty();
  Json json = {{"version", is_plain ? 1 : kNewestStateVersion},
               {"fingerprint", fingerprint},
               {"lineage", state.lineage},
               {"revision", state.revision},
               {"log", state.log},
               {"jobs", state.jobs},
               {"retired", state.retired},
               {"gc_cutoff", to_millis(state.gc_cutoff)},
               {"gc_revision", state.gc_revision}};
  put_optional(json, "history", state.history);
  put_optional(json, "inferred", state.inferred);
  put_optional(json, "nullable_text", state.nullable_text);
  put_optional(json, "adopted", to_millis(state.adopted));
  put_optional(json, "inputs", state.inputs);
  put_optional(json, "input_lists", state.input_lists);
  put_optional(json, "report", state.report);
  put_optional(json, "part_reports", state.part_reports);
  if (state.part_rejects) json["part_rejects"] = *state.part_rejects;
  put_unless_empty(json, "tags", state.tags);
  put_unless_empty(json, "views", state.views);
  put_unless_empty(json, "groups", state.groups);
  put_unless_empty(json, "undo", state.undo);
  put_unless_empty(json, "shard_notes", notes_to_text(index.shards));
  if (has_records(state) || state.undo_from != 0) json["undo_from"] = state.undo_from;
  // ASCII, because Mosaic reads the index in the locale's encoding.
  return json.dump(-1, ' ', true);
}

std::vector<InputRecord> parse_input_list(std::string_view text) {
  try {
    const Json json = Json::parse(text);
    if (count_at(json, "version") > kInputListVersion) throw CorruptData("a newer mdsio wrote it");
    return json.at("inputs");
  } catch (const Json::exception& error) {
    throw_corrupt(error);
  }
}

std::string serialize_input_list(const std::vector<InputRecord>& inputs) {
  return Json{{"version", kInputListVersion}, {"inputs", inputs}}.dump();
}

}  // namespace mdsio
