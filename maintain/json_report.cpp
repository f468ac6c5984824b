#include "maintain/json_report.h"

#include <nlohmann/json.hpp>

#include "store/http/dates.h"

namespace mdsio {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json report_to_json(const Report& report) {
  Json files = Json::array();
  for (const RejectsFile& rejects : report.rejects) files.push_back(rejects.file);
  return {{"accepted", report.accepted},
          {"rejected", report.rejected},
          {"rejects", files},
          {"counters", report.counters}};
}

Json bad_to_json(const std::vector<BadShard>& shards) {
  Json bad = Json::array();
  for (const BadShard& shard : shards) {
    bad.push_back({{"shard", shard.shard},
                   {"file", shard.file},
                   {"first_sample", shard.first_sample},
                   {"samples", shard.samples},
                   {"problem", shard.problem}});
  }
  return bad;
}

Json tag_to_json(const TaggedRevision& tag) {
  return {{"revision", tag.revision}, {"samples", tag.samples}, {"time", net::iso_date(tag.time)}};
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace

std::string json_line(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
}

std::string json_report(const DatasetInfo& info) {
  Json codecs = Json::object();
  for (const auto& [codec, shards] : info.codecs) codecs[codec.empty() ? "none" : codec] = shards;
  Json jobs = Json::object();
  for (const auto& [name, job] : info.state.jobs) {
    jobs[name] = {{"samples", job.samples}, {"cursor", or_null(job.cursor)}};
  }
  Json tags = Json::object(), views = Json::object(), added = Json::array();
  for (const auto& [name, tag] : info.state.tags) tags[name] = tag_to_json(tag);
  for (const auto& [name, view] : info.state.views) {
    views[name] = {{"where", text_or_null(view.where)},
                   {"unique", text_or_null(view.unique)},
                   {"samples", view.kept},
                   {"covered", view.covered}};
  }
  for (const ColumnGroup& group : info.state.groups) {
    added.push_back({{"columns", group.columns},
                     {"job", group.job},
                     {"covered", group.covered},
                     {"bytes", group.bytes}});
  }
  return json_line(
      {{"url", info.url},
       {"revision", info.state.revision},
       {"lineage", info.state.lineage},
       {"samples", info.samples},
       {"shards", info.shards},
       {"parts", info.parts},
       {"columns", info.config.schema.to_columns()},
       {"mixed_columns", info.mixed_columns},
       {"evolved", info.evolved},
       {"bytes", info.bytes},
       {"raw_bytes", info.raw_bytes},
       {"ratio", info.bytes == 0 ? Json() : Json(static_cast<double>(info.raw_bytes) / info.bytes)},
       {"smallest_shard", info.smallest_shard},
       {"largest_shard", info.largest_shard},
       {"size_limit", or_null(info.config.size_limit)},
       {"compression", codecs},
       {"piece_sizes", info.piece_sizes},
       {"hashes", info.config.hashes},
       {"jobs", jobs},
       {"tags", tags},
       {"views", views},
       {"added_columns", added},
       {"report", report_to_json(info.report)},
       {"reclaimable_bytes", or_null(info.reclaimable_bytes)}});
}

std::string json_report(std::span<const LogEntry> log) {
  Json entries = Json::array();
  for (const LogEntry& entry : log) {
    entries.push_back({{"revision", entry.revision},
                       {"time", net::iso_date(entry.time)},
                       {"operation", entry.operation},
                       {"samples", entry.samples},
                       {"lineage", entry.lineage},
                       {"id", entry.id},
                       {"inputs", entry.inputs},
                       {"input_count", entry.input_count}});
  }
  return json_line(entries);
}

// Serialises row by row: a JSON tree of millions of rows would be many times the size of its text.
std::string json_report(std::span<const ShardStats> stats) {
  std::string rows = "[";
  for (std::size_t i = 0; i < stats.size(); ++i) {
    for (const Statistic& statistic : stats[i].statistics) {
      if (rows.size() > 1) rows += ',';
      rows += json_line({{"shard", i},
                         {"file", stats[i].file},
                         {"column", or_null(statistic.column)},
                         {"statistic", statistic.name},
                         {"value", std::visit([](auto n) { return Json(n); }, statistic.value)}});
      rows.pop_back();
    }
  }
  return rows += "]\n";
}

std::string json_report(const VerifyResult& result) {
  return json_line({{"ok", result.bad.empty()},
                    {"revision", result.revision},
                    {"shards", result.shards},
                    {"samples", result.samples},
                    {"bytes", result.bytes},
                    {"pieces", result.pieces},
                    {"unhashed_shards", result.unhashed_shards},
                    {"shards_without_checksums", result.shards_without_checksums},
                    {"bad", bad_to_json(result.bad)}});
}

std::string json_report(const ChecksumResult& result) {
  return json_line({{"ok", result.bad.empty()},
                    {"revision", result.revision},
                    {"shards", result.shards},
                    {"added", result.added},
                    {"bad", bad_to_json(result.bad)}});
}

std::string json_report(const CountResult& result) {
  return json_line({{"shards", result.shards},
                    {"counted", result.counted},
                    {"documents", result.documents},
                    {"tokens", result.tokens},
                    {"rows", result.rows}});
}

std::string json_report(const IngestResult& result) {
  return json_line({{"accepted", result.report.accepted},
                    {"rejected", result.report.rejected},
                    {"rejects", report_to_json(result.report)["rejects"]},
                    {"columns", result.columns},
                    {"inputs", result.inputs},
                    {"known_inputs", result.known_inputs},
                    {"known_rows", result.known_rows},
                    {"empty_inputs", result.empty_inputs},
                    {"failed", result.failed},
                    {"passed_over", result.passed_over},
                    {"ignored", result.ignored}});
}

std::string json_report(const PartitionResult& result) {
  Json parts = Json::array();
  for (const auto& part : result.parts) parts.push_back({{"file", part.file}, {"rows", part.rows}});
  return json_line({{"parts", parts},
                    {"labels", result.labels},
                    {"unlabelled_rows", result.unlabelled_rows},
                    {"ignored", result.ignored}});
}

std::string json_report(const TaggedRevision& tag) { return json_line(tag_to_json(tag)); }

std::string json_report(const ViewResult& result) {
  return json_line({{"samples", result.samples},
                    {"covered", result.covered},
                    {"added", result.added},
                    {"revision", result.revision}});
}

std::string json_report(const AddColumnsResult& result) {
  return json_line({{"columns", result.columns},
                    {"samples", result.samples},
                    {"unused_rows", result.unused_rows},
                    {"revision", result.revision}});
}

std::string json_report(const RevertResult& result, bool dry_run) {
  return json_line({{"dry_run", dry_run},
                    {"restored", result.restored},
                    {"revision", result.revision},
                    {"samples_before", result.samples_before},
                    {"samples", result.samples},
                    {"removed_views", result.removed_views},
                    {"removed_columns", result.removed_columns}});
}

std::string json_report(const GcResult& result, bool dry_run) {
  return json_line({{"dry_run", dry_run},
                    {"files", result.files},
                    {"bytes", result.bytes},
                    {"waiting_files", result.waiting_files},
                    {"waiting_bytes", result.waiting_bytes}});
}

std::string json_report(const MergeResult& result, bool dry_run) {
  return json_line({{"dry_run", dry_run},
                    {"changed", result.changed},
                    {"revision", result.revision},
                    {"samples", result.samples},
                    {"shards", result.shards},
                    {"parts", result.parts},
                    {"added", result.added},
                    {"replaced", result.replaced},
                    {"removed", result.removed},
                    {"skipped", result.skipped},
                    {"report", report_to_json(result.report)}});
}

std::string json_report(const PurgeResult& result, bool dry_run) {
  Json remaining = Json::array();
  for (const auto& [url, reason] : result.remaining) {
    remaining.push_back({{"url", url}, {"reason", reason}});
  }
  return json_line({{"dry_run", dry_run},
                    {"files", result.files},
                    {"bytes", result.bytes},
                    {"remaining", remaining}});
}

std::string json_report(const ReindexResult& result, bool dry_run) {
  return json_line({{"dry_run", dry_run},
                    {"shards", result.shards},
                    {"samples", result.samples},
                    {"left_out", result.left_out}});
}

std::string json_report(const RewriteResult& result, bool dry_run) {
  Json tags = Json::object();
  for (const auto& [name, samples] : result.holding_tags) tags[name] = or_null(samples);
  return json_line({{"dry_run", dry_run},
                    {"old_shards", result.old_shards},
                    {"old_bytes", result.old_bytes},
                    {"new_shards", dry_run ? Json() : Json(result.new_shards)},
                    {"new_bytes", dry_run ? Json() : Json(result.new_bytes)},
                    {"deleted", result.deleted},
                    {"holding_tags", tags},
                    {"samples", result.samples},
                    {"revision", result.revision}});
}

}  // namespace mdsio
