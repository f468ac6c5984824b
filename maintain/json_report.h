// Results as one line of JSON: what the commands print for --json, and what Python returns.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <span>
#include <string>

#include <mdsio/checksum.h>
#include <mdsio/columns.h>
#include <mdsio/count_tokens.h>
#include <mdsio/gc.h>
#include <mdsio/info.h>
#include <mdsio/ingest.h>
#include <mdsio/merge.h>
#include <mdsio/reindex.h>
#include <mdsio/rejects.h>
#include <mdsio/rewrite.h>
#include <mdsio/stats.h>
#include <mdsio/tags.h>
#include <mdsio/verify.h>
#include <mdsio/views.h>

namespace mdsio {

/// Serialises `json` as ASCII, with a newline.
std::string json_line(const nlohmann::ordered_json& json);

std::string json_report(const DatasetInfo& info);
std::string json_report(std::span<const LogEntry> log);
std::string json_report(std::span<const ShardStats> stats);
std::string json_report(const VerifyResult& result);
std::string json_report(const ChecksumResult& result);
std::string json_report(const CountResult& result);
std::string json_report(const IngestResult& result);
std::string json_report(const PartitionResult& result);
std::string json_report(const TaggedRevision& tag);
std::string json_report(const ViewResult& result);
std::string json_report(const AddColumnsResult& result);
std::string json_report(const RevertResult& result, bool dry_run);
std::string json_report(const GcResult& result, bool dry_run);
std::string json_report(const MergeResult& result, bool dry_run);
std::string json_report(const PurgeResult& result, bool dry_run);
std::string json_report(const ReindexResult& result, bool dry_run);
std::string json_report(const RewriteResult& result, bool dry_run);

}  // namespace mdsio
