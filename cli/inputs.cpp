#include "cli/inputs.h"

#include <algorithm>

#include "base/text.h"
#include "cli/report.h"
#include "ingest/option_names.h"
#include "store/http/url.h"

namespace mdsio::cli {
namespace {

constexpr std::size_t kIgnoredShown = 5;

std::string describe_progress(const IngestProgress& done) {
  std::string bytes = format_size(done.bytes);
  if (done.total_bytes != 0) {
    bytes += cat(" of ", format_size(done.total_bytes), " (",
                 std::min<std::uint64_t>(done.bytes * 100 / done.total_bytes, 100), "%)");
  }
  return cat(done.inferring ? "Finding the columns: " : "Reading: ", bytes, ", ",
             counted(done.rows, "row"));
}

}  // namespace

void InputArguments::declare(Command& command) {
  command
      .choice("--format", format, {"auto", "json", "text", "csv", "file"},
              "How to read the input; by default its name and first bytes decide. file: each file "
              "is one sample")
      .option("--include PATTERN", include,
              "Take only the files of folders that match, as '*.jsonl'; may repeat")
      .option("--exclude PATTERN", exclude, "Pass over the files of folders that match; may repeat")
      .option("--field KEY", field, "The key of a JSON document whose list holds the rows")
      .option("--separator", separator, "Of CSV: a character, or tab")
      .option("--quoting", quoting, "Of CSV: double, backslash or none")
      .option("--header-line", header_line, "Of CSV: the line of its header, from 1")
      .list("--names", names, "Of CSV without a header: the names of its columns")
      .storage(storage, "--input-storage-option",
               "A setting of the input's store, where it differs; may repeat");
}

InputOptions InputArguments::options(const ArrowHooks& arrow, ProgressLine& progress) const {
  CsvOptions csv;
  try {
    csv = records::parse_csv_options(separator, quoting, header_line, names);
  } catch (const InvalidArgument& error) {
    throw UsageError(error.what());
  }
  return {.format = records::parse_input_format(format),
          .storage = storage.settings.empty() ? std::nullopt : std::optional(storage),
          .read_table = arrow.read_table,
          .on_progress =
              [&progress](const IngestProgress& done) {
                progress.show([&] {
                  return describe_progress(done) +
                         progress.pace(done.bytes, done.total_bytes, format_size);
                });
              },
          .include = include,
          .exclude = exclude,
          .field = field.value_or(""),
          .csv = std::move(csv)};
}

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

std::string describe(const PassedOver& passed_over) {
  std::string text;
  for (const auto& [reason, files] : passed_over) {
    text += cat("Passed over ", counted(files.size(), "file"), " (", reason, "): ");
    for (std::size_t i = 0; i < std::min(files.size(), kIgnoredShown); ++i) {
      text += cat(i == 0 ? "" : ", ", files[i]);
    }
    text += files.size() > kIgnoredShown ? ", …\n" : "\n";
  }
  return text;
}

}  // namespace mdsio::cli
