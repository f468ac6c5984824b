#include "ingest/settings.h"

#include <algorithm>

#include "format/widen.h"
#include "index/columns.h"
#include "index/commit.h"
#include "ingest/infer.h"
#include "ingest/ingested_inputs.h"
#include "ingest/input_recorder.h"
#include "writer/shard_writer.h"

namespace mdsio::records {
namespace {

bool lacks_encoding(const Columns::value_type& column) { return column.second.empty(); }

bool is_same(const std::string& a, const std::string& b) {
  return Encoding::parse(a) == Encoding::parse(b);
}

// Whether `named` has every column of the dataset, each as it is or wider.
bool covers(const Columns& named, const Columns& existing) {
  return std::ranges::all_of(existing, [&](const auto& column) {
    const auto found = named.find(column.first);
    if (found == named.end()) return false;
    const auto wide = found->second.empty() ? std::nullopt : widen(column.second, found->second);
    return found->second.empty() || (wide && is_same(*wide, found->second));
  });
}

// A run from cron should not read again what it has taken on earlier days.
Columns infer_from_new(Store& dataset, const Index& index, std::vector<Input>& inputs,
                       const IngestOptions& options, const ColumnRules& base,
                       ColumnRules::Names& text_keys) {
  IngestedInputs ingested;
  InputRecorder(dataset, false).load(index.state, [&](const InputRecord& record) {
    ingested.add(record);
  });
  std::vector<Input> fresh;
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!options.force && ingested.rows_of_stamp(inputs[i].stamp())) continue;
    fresh.push_back(std::move(inputs[i]));
    places.push_back(i);
  }
  Columns columns = infer_columns(fresh, options, base, &text_keys);
  for (std::size_t i = 0; i < fresh.size(); ++i) inputs[places[i]] = std::move(fresh[i]);
  return columns;
}

Columns columns_to_append(Store& dataset, const Index& index, std::vector<Input>& inputs,
                          const IngestOptions& options, ColumnRules::Names& text_keys) {
  const Columns existing = dataset_columns(index), &named = options.writer.columns;
  const bool evolves = options.writer.evolve;
  const auto is_open = [&](const auto& column) {
    return lacks_encoding(column) && (evolves || !existing.contains(column.first));
  };
  Columns found;
  if (named.empty() ? evolves : std::ranges::any_of(named, is_open)) {
    const ColumnRules base{
        Schema(existing), {}, {index.state.inferred.begin(), index.state.inferred.end()}};
    found = infer_from_new(dataset, index, inputs, options, base, text_keys);
  }
  if (named.empty()) return found.empty() ? existing : found;
  Columns columns;
  for (const auto& column : named) {
    const auto& [name, encoding] = column;
    if (!encoding.empty()) {
      columns[name] = encoding;
    } else if (is_open(column) && found.contains(name)) {
      columns[name] = found.at(name);
    } else if (existing.contains(name) && (!evolves || found.empty())) {
      columns[name] = existing.at(name);
    }
  }
  return columns.empty() ? existing : columns;
}

}  // namespace

void check_settings(WriterOptions settings) {
  if (settings.mode.value_or(Mode::kAppend) != Mode::kAppend) {
    throw InvalidArgument("ingestion appends, so that it can resume: leave mode out");
  }
  if (settings.columns.empty()) settings.columns["text"] = "";
  for (auto& column : settings.columns) {
    if (column.second.empty()) column.second = "str";
  }
  resolve_config(settings, nullptr);
}

std::optional<Settings> choose_settings(Store& dataset, const Index& index,
                                        std::vector<Input>& inputs, const IngestOptions& options) {
  const Columns existing = dataset_columns(index), &named = options.writer.columns;
  Settings settings{options.writer};
  WriterOptions& writer = settings.writer;
  writer.mode = Mode::kAppend;
  ColumnRules::Names text_keys(index.state.nullable_text.begin(), index.state.nullable_text.end());
  if (index.shards.empty()) {
    if (!writer.compression) writer.compression = "zstd";
    if (named.empty() || std::ranges::any_of(named, lacks_encoding))
      writer.columns = infer_columns(inputs, options, {}, &text_keys);
    if (writer.columns.empty()) return std::nullopt;
  } else {
    writer.columns = columns_to_append(dataset, index, inputs, options, text_keys);
  }
  ColumnRules& rules = settings.rules;
  rules.schema = Schema(writer.columns);
  const bool has_changed = index.shards.empty() || rules.schema != Schema(existing);
  if (!index.shards.empty()) {
    writer.evolve |= has_changed && covers(named, existing);
    if (!writer.evolve) check_columns(dataset, index, rules.schema);
    // Another tool may have stored the columns in an order of its own, which then stays.
    if (named.empty() && !writer.evolve && !has_evolved(index)) {
      rules.schema = index.shards.back().config->schema;
      writer.columns.clear();
    }
  }
  bool has_inferred = false;
  for (const auto& [name, encoding] : rules.schema.to_columns()) {
    const bool is_text =
        text_keys.contains(name) || (existing.contains(name) && existing.at(name) == "str");
    if (is_text && encoding == "json") rules.nullable_text.insert(name);
    if (named.contains(name)) rules.named.insert(name);
    if (named.contains(name) && !named.at(name).empty()) continue;
    const bool is_new = !existing.contains(name) || !is_same(existing.at(name), encoding);
    if (is_new || std::ranges::count(index.state.inferred, name) != 0) rules.inferred.insert(name);
    has_inferred |= is_new;
  }
  if (has_inferred && options.on_inferred) options.on_inferred(rules.schema);
  return settings;
}

}  // namespace mdsio::records
