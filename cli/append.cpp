#include "base/text.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/report.h"
#include "ingest/run.h"
#include "ingest/settings.h"
#include "maintain/json_report.h"

namespace mdsio::cli {
namespace {

void print_result(const IngestResult& result, bool dry_run) {
  const Report& report = result.report;
  print(describe(result.passed_over));
  if (result.known_rows != 0) {
    print(cat("Skipped ", counted(result.known_rows, "row"), " that the dataset has already",
              result.known_inputs == 0
                  ? ""
                  : cat(" (all of ", counted(result.known_inputs, "input"), ')'),
              ".\n"));
  }
  if (result.empty_inputs != 0)
    print(cat("Found no rows in ", counted(result.empty_inputs, "input"), ".\n"));
  if (report.accepted == 0 && report.rejected.empty()) return print("Nothing was added.\n");
  if (!report.rejected.empty()) print(describe(report));
  print(cat(dry_run ? "Would add " : "Added ", counted(report.accepted, "sample"), " from ",
            counted(result.inputs, "input"), ".\n"));
}

}  // namespace

void run_append(const ArrowHooks& arrow, Command command) {
  std::string dataset;
  std::vector<std::string> inputs;
  std::optional<std::string> columns;
  std::optional<std::string> size_limit, piece_size;
  std::optional<std::string> job;
  std::string tail = "fill";
  std::string on_error = "fail";
  bool json = false;
  InputArguments input;
  IngestOptions options;
  WriterOptions& writer = options.writer;
  command.dataset(dataset)
      .option("INPUT", inputs,
              "JSON Lines, JSON, text, CSV, Parquet, Arrow, tars or images: files, folders, URLs, "
              "or - for a pipe",
              Need::kRequired)
      .option("--columns LIST", columns,
              "The keys to keep, with or without encodings: id=int,text=str")
      .option("--compression CODEC", writer.compression,
              "zstd, zstd:7, lz4, gz, bz2, br, snappy or none; by default the dataset's, or zstd")
      .option("--size-limit SIZE", size_limit,
              "Bytes in a shard; by default the dataset's, or 64mb")
      .option("--piece-size SIZE", piece_size,
              "Bytes that random access decompresses at a time; by default the dataset's, or 1mb")
      .option("--max-samples", writer.max_samples, "Also cut shards by count")
      .choice("--tail", tail, {"fill", "new"},
              "Fill the last shard (the default), or start a new one")
      .option("--job NAME", job, "Resume a pipe by its count of rows, under this name")
      .choice("--on-error", on_error, {"fail", "reject"},
              "Stop at a bad row (the default), or set it aside in a rejects file")
      .option("--max-rejects", options.max_rejects,
              "Set up to so many bad rows aside, and stop at the next; implies --on-error reject")
      .flag("--evolve", writer.evolve,
            "Let the columns grow for a new key, a null or a wider number")
      .flag("--dry-run", options.dry_run, "Read and report, but write nothing")
      .flag("--force", options.force, "Also add the rows that the dataset has already")
      .json(json)
      .storage(writer.storage);
  input.declare(command);
  command.example("mds append s3://bucket/corpus incoming/ --on-error reject").parse();

  if (columns) writer.columns = parse_columns(*columns);
  if (writer.compression == "none") writer.compression = "";
  if (tail == "new") writer.tail = Tail::kNew;
  if (job == "") throw UsageError("--job: the name is empty");
  writer.job = job.value_or("");
  options.reject = on_error == "reject" || options.max_rejects;
  writer.size_limit = size_option("--size-limit", size_limit);
  writer.piece_size = size_option("--piece-size", piece_size);
  try {
    records::check_settings(writer);
  } catch (const InvalidArgument& error) {
    throw UsageError(error.what());
  }

  ProgressLine progress;
  options.input = input.options(arrow, progress);
  options.on_inferred = [](const Schema& schema) {
    ProgressLine::erase();
    note("Columns: " + schema.describe());
  };
  const records::Ingestion ingestion = records::run_ingestion(dataset, inputs, options);
  ProgressLine::erase();
  if (json) {
    print(json_report(ingestion.result));
  } else {
    print_result(ingestion.result, options.dry_run);
  }
  ingestion.throw_if_failed();
}

}  // namespace mdsio::cli
