#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/report.h"
#include "ingest/settings.h"
#include "maintain/json_report.h"
#include "store/http/url.h"

namespace mdsio::cli {
namespace {

struct Arguments {
  std::string dataset;
  std::vector<std::string> inputs;
  std::optional<std::string> columns;
  std::optional<std::string> size_limit;
  std::optional<std::string> job;
  std::string tail = "fill";
  std::string on_error = "fail";
  bool json = false;
  InputArguments input;
  IngestOptions options;
};

// Parses "id=int,image=ndarray:uint8:32,32,3". Note that a shape contains commas too.
Columns parse_columns(std::string_view text) {
  Columns columns;
  std::string* last = nullptr;
  do {
    std::string_view item = net::trim(net::take_until(text, ','));
    if (last != nullptr && last->starts_with("ndarray:") && net::parse_unsigned(item)) {
      *last += cat(',', item);
      continue;
    }
    const std::string name(net::trim(net::take_until(item, '=')));
    const auto [column, fresh] = columns.emplace(name, net::trim(item));
    if (name.empty()) throw UsageError("--columns takes a list like id=int,text=str or id,text");
    if (!fresh) throw UsageError(cat("--columns: ", quote(name), " is given twice"));
    last = &column->second;
  } while (!text.empty());
  return columns;
}

void complete_options(Arguments& args) {
  WriterOptions& writer = args.options.writer;
  if (args.columns) writer.columns = parse_columns(*args.columns);
  if (writer.compression == "none") writer.compression = "";
  if (args.tail == "new") writer.tail = Tail::kNew;
  if (args.job == "") throw UsageError("--job: the name is empty");
  writer.job = args.job.value_or("");
  args.options.reject = args.on_error == "reject";
  try {
    if (args.size_limit) writer.size_limit = parse_size(*args.size_limit);
    records::check_settings(writer);
  } catch (const InvalidArgument& error) {
    throw UsageError(error.what());
  }
}

void print_result(const IngestResult& result) {
  const Report& report = result.report;
  print(describe_ignored(result.ignored));
  if (result.known_rows != 0) {
    print(cat("Skipped ", counted(result.known_rows, "row"), " that the dataset has already",
              result.known_inputs == 0
                  ? ""
                  : cat(" (all of ", counted(result.known_inputs, "input"), ')'),
              ".\n"));
  }
  if (report.accepted == 0 && report.rejected.empty()) {
    return print(result.known_rows != 0 ? "Nothing was added. To add them again, use --force.\n"
                                        : "Nothing was added: the input has no rows.\n");
  }
  if (!report.rejected.empty()) print(describe(report));
  print(cat("Added ", counted(report.accepted, "sample"), " from ", counted(result.inputs, "input"),
            ".\n"));
}

IngestResult append(Arguments& args, const ArrowHooks& arrow) {
  ProgressLine progress;
  args.options.input = args.input.options(arrow, progress);
  args.options.on_inferred = [&](const Schema& schema) {
    ProgressLine::erase();
    note("Columns: " + schema.describe());
  };
  return ingest(args.dataset, args.inputs, args.options);
}

void run(Arguments& args, const ArrowHooks& arrow) {
  complete_options(args);
  const IngestResult result = append(args, arrow);
  if (!args.json) return print_result(result);
  print(json_line({{"accepted", result.report.accepted},
                   {"rejected", result.report.rejected},
                   {"rejects", report_to_json(result.report)["rejects"]},
                   {"columns", result.columns},
                   {"inputs", result.inputs},
                   {"known_inputs", result.known_inputs},
                   {"known_rows", result.known_rows},
                   {"ignored", result.ignored}}));
}

}  // namespace

void add_append(Command mds, const ArrowHooks& arrow) {
  const auto args = std::make_shared<Arguments>();
  WriterOptions& writer = args->options.writer;
  Command command =
      mds.subcommand("append", "Add the new rows of files to a dataset, or create it");
  command.option("DATASET", args->dataset, "A folder or URL", Need::kRequired)
      .option("INPUT", args->inputs,
              "JSON Lines, JSON, text, Parquet or Arrow: files, folders, URLs, or - for a pipe",
              Need::kRequired)
      .option("--columns", args->columns,
              "The keys to keep, with or without encodings: id=int,text=str")
      .option("--compression", writer.compression,
              "zstd, zstd:7, lz4, gz, bz2, br, snappy or none; by default the dataset's, or zstd")
      .option("--size-limit", args->size_limit,
              "Bytes in a shard; by default the dataset's, or 64mb")
      .option("--max-samples", writer.max_samples, "Also cut shards by count")
      .choice("--tail", args->tail, {"fill", "new"},
              "Fill the last shard (the default), or start a new one")
      .option("--job", args->job, "Resume a pipe by its count of rows, under this name")
      .choice("--on-error", args->on_error, {"fail", "reject"},
              "Stop at a bad row (the default), or set it aside in a rejects file")
      .flag("--force", args->options.force, "Also add the rows that the dataset has already")
      .flag("--json", args->json, "Report as JSON")
      .storage(writer.storage);
  args->input.declare(command);
  command.example("mds append s3://bucket/corpus incoming/ --on-error reject").run([args, &arrow] {
    run(*args, arrow);
  });
}

}  // namespace mdsio::cli
