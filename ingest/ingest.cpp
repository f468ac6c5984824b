#include <algorithm>

#include <mdsio/ingest.h>

#include "base/text.h"
#include "index/columns.h"
#include "index/commit.h"
#include "ingest/appender.h"
#include "ingest/run.h"
#include "ingest/settings.h"

namespace mdsio {
namespace {

// Each conflict means that another writer made progress, so this limit is rarely reached.
constexpr int kAttempts = 100;

constexpr std::size_t kFailuresShown = 10;

template <class... Kinds>
[[noreturn]] void throw_as_first_of(const Error& error, const std::string& message) {
  ((dynamic_cast<const Kinds*>(&error) != nullptr ? throw Kinds(message) : void()), ...);
  throw Error(message);
}

[[noreturn]] void rethrow_as(const Error& error, const std::string& message) {
  if (const auto* value = dynamic_cast<const InvalidValue*>(&error)) {
    throw InvalidValue(message, value->column());
  }
  throw_as_first_of<InvalidArgument, CorruptData, Conflict, NotFound, AccessDenied, StoreError>(
      error, message);
}

std::string samples_were(std::uint64_t count) {
  return cat(count, count == 1 ? " sample was" : " samples were");
}

void append_all(const Location& dataset, const std::vector<std::string>& given,
                const IngestOptions& options, records::Ingestion& ingestion) {
  IngestResult& result = ingestion.result;
  const auto store = dataset.open(options.writer.storage);
  const Index before = load_snapshot(*store).index;
  check_index_writable(*store, before);
  records::Inputs inputs = records::find_inputs(given, options.input, *store,
                                                options.writer.storage, dataset_columns(before));
  auto settings = records::choose_settings(*store, before, inputs.inputs, options);
  IngestOptions run = options;
  if (!settings) {
    // There is no row. A dry run finds out what there is instead.
    settings.emplace();
    run.dry_run = true;
    run.input.on_progress = nullptr;
  }

  // A retry is safe only if the records say what is done, and the inputs can be read again.
  const bool may_repeat = !options.force && options.writer.job.empty() &&
                          std::ranges::none_of(inputs.inputs, &records::Input::is_pipe);
  for (int attempt = 1;; ++attempt) {
    try {
      ingestion.first_failure =
          records::append_inputs(store, settings->writer, settings->rules, inputs, run, result);
      break;
    } catch (const Conflict&) {
      if (!may_repeat || attempt == kAttempts) throw;
    }
  }
  result.ignored = records::names_in(result.passed_over);
  if (result.report.rejected.empty() || run.dry_run) return;
  const Index after = load_snapshot(*store).index;
  for (const RejectsFile& file : after.state.report.rejects) {
    if (std::ranges::count(before.state.report.rejects, file) == 0) {
      result.report.rejects.push_back(file);
    }
  }
}

}  // namespace

void records::Ingestion::throw_if_failed() const {
  if (!first_failure) return;
  std::string message;
  std::size_t shown = 0;
  for (const auto& [input, error] : result.failed) {
    if (shown++ < kFailuresShown) message += error + '\n';
  }
  message +=
      cat(shown, shown == 1 ? " input" : " inputs", " could not be read to the end. ",
          is_dry ? "Nothing was added."
                 : cat("The others were taken: ", samples_were(result.report.accepted), " added."));
  try {
    std::rethrow_exception(first_failure);
  } catch (const Error& error) {
    rethrow_as(error, message);
  }
}

records::Ingestion records::run_ingestion(const Location& dataset,
                                          const std::vector<std::string>& inputs,
                                          const IngestOptions& options) {
  check_settings(options.writer);
  Ingestion ingestion{.is_dry = options.dry_run};
  try {
    append_all(dataset, inputs, options, ingestion);
  } catch (const UnknownOutcome& error) {
    throw UnknownOutcome(cat(error.what(), "\nRunning this again is safe, unless it is forced."));
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    const std::uint64_t added = ingestion.result.report.accepted;
    rethrow_as(error,
               cat(error.what(), '\n',
                   added == 0 ? "Nothing was added."
                              : samples_were(added) +
                                    " added before that. Run again, it continues after them."));
  }
  return ingestion;
}

IngestResult ingest(const Location& dataset, const std::vector<std::string>& inputs,
                    const IngestOptions& options) {
  records::Ingestion ingestion = records::run_ingestion(dataset, inputs, options);
  ingestion.throw_if_failed();
  return std::move(ingestion.result);
}

}  // namespace mdsio
