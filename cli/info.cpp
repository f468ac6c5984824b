#include <cstdio>

#include <mdsio/info.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "maintain/json_report.h"
#include "store/http/dates.h"

namespace mdsio::cli {
namespace {

std::string describe_size(const DatasetInfo& info) {
  if (info.bytes == info.raw_bytes || info.bytes == 0) return format_size(info.bytes);
  char ratio[32];
  std::snprintf(ratio, sizeof ratio, "%.2f", static_cast<double>(info.raw_bytes) / info.bytes);
  return cat(format_size(info.bytes), " stored, ", format_size(info.raw_bytes),
             " uncompressed (ratio ", ratio, ')');
}

// Adds one row for each value. Only the first row shows the label.
void add_list(std::vector<Row>& rows, std::string label, const std::vector<std::string>& values) {
  for (const std::string& value : values) rows.push_back({std::exchange(label, ""), value});
}

void add_shard_rows(std::vector<Row>& rows, const DatasetInfo& info) {
  const ShardConfig& config = info.config;
  rows.push_back(
      {"Shard sizes",
       cat(format_size(info.smallest_shard), " to ", format_size(info.largest_shard),
           config.size_limit ? cat(" (limit ", format_size(*config.size_limit), ')') : "")});
  std::vector<std::string> values;
  values.reserve(info.codecs.size());
  for (const auto& [codec, shards] : info.codecs) {
    values.push_back(cat(codec.empty() ? "none" : codec,
                         shards == info.shards ? "" : cat(" (", counted(shards, "shard"), ')')));
  }
  add_list(rows, "Compression", std::exchange(values, {}));
  for (const auto& [size, shards] : info.piece_sizes) {
    values.push_back(cat(format_size(size),
                         shards == info.shards ? "" : cat(" (", counted(shards, "shard"), ')')));
  }
  if (!values.empty()) add_list(rows, "Piece size", std::exchange(values, {}));
  add_list(rows, "Hashes", config.hashes.empty() ? Row{"none"} : config.hashes);
  for (const Column& column : config.schema) {
    values.push_back(cat(column.name, ": ", printable(column.encoding.to_string())));
  }
  if (info.mixed_columns) {
    values.emplace_back(info.evolved ? "(they have grown; null where a shard lacks one)"
                                     : "(earlier shards have other columns)");
  }
  add_list(rows, "Columns", values);
}

void add_derived_rows(std::vector<Row>& rows, const DatasetInfo& info) {
  const auto lag = [&](std::uint64_t covered) {
    return covered == info.samples ? "" : cat(", only for the first ", counted(covered, "sample"));
  };
  std::vector<std::string> values;
  for (const ColumnGroup& group : info.state.groups) {
    for (const auto& [name, encoding] : group.columns) values.push_back(cat(name, ": ", encoding));
    values.push_back(cat('(', format_size(group.bytes), ", by the job ", quote(group.job),
                         lag(group.covered), ')'));
  }
  add_list(rows, "Added columns", std::exchange(values, {}));
  for (const auto& [name, view] : info.state.views) {
    values.push_back(cat(name, ": ", counted(view.kept, "sample"),
                         view.is_list() ? ", listed" : lag(view.covered),
                         view.where.empty() ? "" : ", where " + view.where,
                         view.unique.empty() ? "" : ", unique " + view.unique));
  }
  add_list(rows, "Views", std::exchange(values, {}));
  for (const auto& [name, tag] : info.state.tags) {
    values.push_back(cat(name, ": revision ", tag.revision, ", ", counted(tag.samples, "sample")));
  }
  add_list(rows, "Tags", values);
}

}  // namespace

void run_info(Command command) {
  std::string dataset;
  bool json = false;
  StorageOptions storage;
  command.dataset(dataset)
      .json(json)
      .storage(storage)
      .example("mds info s3://bucket/corpus")
      .parse();

  const DatasetInfo info = dataset_info(dataset, storage);
  if (json) return print(json_report(info));
  const IndexState& state = info.state;
  std::vector<Row> rows = {
      {"Dataset", info.url},
      {"Revision",
       cat(state.revision, state.log.empty() ? "" : " of " + net::iso_date(state.log.back().time),
           ", lineage ", state.lineage)},
      {"Contents", cat(counted(info.samples, "sample"), " in ", counted(info.shards, "shard"),
                       info.parts == 0 ? "" : ", merged from " + counted(info.parts, "part"))},
      {"Size", describe_size(info)}};
  if (info.shards != 0) add_shard_rows(rows, info);
  add_derived_rows(rows, info);
  std::vector<std::string> jobs;
  jobs.reserve(state.jobs.size());
  for (const auto& [name, job] : state.jobs) {
    jobs.push_back(cat(name, ": ", counted(job.samples, "sample"),
                       job.cursor ? ", cursor " + quote(*job.cursor) : ""));
  }
  add_list(rows, "Jobs", jobs);
  rows.push_back({"Reclaimable", info.reclaimable_bytes ? format_size(*info.reclaimable_bytes)
                                                        : "unknown (see `mds gc --dry-run`)"});
  print(format_table(std::move(rows)) + describe(info.report));
}

}  // namespace mdsio::cli
