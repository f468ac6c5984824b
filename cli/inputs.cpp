#include "cli/inputs.h"

#include <algorithm>

#include "base/text.h"
#include "cli/report.h"

namespace mdsio::cli {
namespace {

constexpr std::size_t kIgnoredShown = 5;

std::string describe(const IngestProgress& done) {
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
      .choice("--format", format, {"auto", "json", "text"},
              "How to read the input; by default its name and first bytes decide")
      .storage(storage, "--input-storage-option",
               "A setting of the input's store, where it differs; may repeat");
}

InputOptions InputArguments::options(const ArrowHooks& arrow, ProgressLine& progress) const {
  return {.format = format == "json"   ? InputFormat::kJson
                    : format == "text" ? InputFormat::kText
                                       : InputFormat::kAuto,
          .storage = storage.settings.empty() ? std::nullopt : std::optional(storage),
          .read_table = arrow.read_table,
          .on_progress = [&progress](const IngestProgress& done) {
            progress.show([&] { return describe(done); });
          }};
}

std::string describe_ignored(const std::vector<std::string>& files) {
  if (files.empty()) return {};
  std::string names;
  for (std::size_t i = 0; i < std::min(files.size(), kIgnoredShown); ++i) {
    names += cat(i == 0 ? "" : ", ", files[i]);
  }
  return cat("Passed over ", counted(files.size(), "file"),
             " (hidden, temporary or not data): ", names,
             files.size() > kIgnoredShown ? ", …\n" : "\n");
}

}  // namespace mdsio::cli
