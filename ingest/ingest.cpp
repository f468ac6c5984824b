#include <algorithm>

#include <mdsio/ingest.h>

#include "base/text.h"
#include "index/commit.h"
#include "ingest/appender.h"
#include "ingest/infer.h"
#include "ingest/settings.h"
#include "writer/shard_writer.h"

namespace mdsio {
namespace {

// Each conflict means that another writer made progress, so this limit is rarely reached.
constexpr int kAttempts = 100;

// The options for the writer, with the columns resolved. Nothing if there is neither a dataset nor
// a row.
std::optional<WriterOptions> choose_settings(const Index& index, records::Inputs& inputs,
                                             const IngestOptions& options) {
  WriterOptions settings = options.writer;
  settings.mode = Mode::kAppend;
  if (!index.shards.empty()) {
    const Schema& schema = index.shards.back().config->schema;
    for (auto& [name, encoding] : settings.columns) {
      const auto column = schema.find(name);
      if (encoding.empty()) encoding = column ? schema[*column].encoding.to_string() : "json";
    }
    return settings;
  }
  if (!settings.compression) settings.compression = "zstd";
  const auto lacks_encoding = [](const auto& column) { return column.second.empty(); };
  if (settings.columns.empty() || std::ranges::any_of(settings.columns, lacks_encoding)) {
    settings.columns = records::infer_columns(inputs, options);
    if (settings.columns.empty()) return std::nullopt;
    if (options.on_inferred) options.on_inferred(Schema(settings.columns));
  }
  return settings;
}

template <class... Kinds>
[[noreturn]] void throw_as_first_of(const Error& error, const std::string& message) {
  ((dynamic_cast<const Kinds*>(&error) != nullptr ? throw Kinds(message) : void()), ...);
  throw Error(message);
}

[[noreturn]] void rethrow_with_outcome(const Error& error, std::uint64_t added) {
  const std::string message =
      cat(error.what(), '\n',
          added == 0 ? "Nothing was added."
                     : cat(added, added == 1 ? " sample was" : " samples were",
                           " added before that. Run again, it continues after them."));
  if (const auto* value = dynamic_cast<const InvalidValue*>(&error)) {
    throw InvalidValue(message, value->column());
  }
  throw_as_first_of<InvalidArgument, CorruptData, Conflict, NotFound, AccessDenied, StoreError>(
      error, message);
}

void append_all(const Location& dataset, const std::vector<std::string>& given,
                const IngestOptions& options, IngestResult& result) {
  const auto store = dataset.open(options.writer.storage);
  const Index before = load_snapshot(*store).index;
  check_index_writable(*store, before);
  records::Inputs inputs =
      records::find_inputs(given, options.input, *store, options.writer.storage);
  result.ignored = inputs.ignored;
  const auto settings = choose_settings(before, inputs, options);
  if (!settings) return;

  // A retry is safe only if the records say what is done, and the inputs can be read again.
  const bool may_repeat = !options.force && options.writer.job.empty() &&
                          std::ranges::none_of(inputs.inputs, &records::Input::is_pipe);
  for (int attempt = 1;; ++attempt) {
    try {
      records::append_inputs(store, *settings, inputs, options, result);
      break;
    } catch (const Conflict&) {
      if (!may_repeat || attempt == kAttempts) throw;
    }
  }
  if (result.report.rejected.empty()) return;
  const Index after = load_snapshot(*store).index;
  for (const RejectsFile& file : after.state.report.rejects) {
    if (std::ranges::count(before.state.report.rejects, file) == 0) {
      result.report.rejects.push_back(file);
    }
  }
}

}  // namespace

void records::check_settings(WriterOptions settings) {
  if (settings.mode.value_or(Mode::kAppend) != Mode::kAppend) {
    throw InvalidArgument("ingestion appends, so that it can resume: leave mode out");
  }
  if (settings.columns.empty()) settings.columns["text"] = "";
  for (auto& column : settings.columns) {
    if (column.second.empty()) column.second = "str";
  }
  resolve_config(settings, nullptr);
}

IngestResult ingest(const Location& dataset, const std::vector<std::string>& inputs,
                    const IngestOptions& options) {
  records::check_settings(options.writer);
  IngestResult result;
  try {
    append_all(dataset, inputs, options, result);
  } catch (const UnknownOutcome& error) {
    throw UnknownOutcome(cat(error.what(), "\nRunning this again is safe, unless it is forced."));
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    rethrow_with_outcome(error, result.report.accepted);
  }
  return result;
}

}  // namespace mdsio
