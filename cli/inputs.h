// The input options that `mds append`, `mds add-columns` and `mds partition` share.
#pragma once

#include <mdsio/ingest.h>

#include "cli/command.h"
#include "cli/programs.h"
#include "cli/progress_line.h"

namespace mdsio::cli {

struct InputArguments {
  std::string format = "auto";
  StorageOptions storage;
  std::vector<std::string> include, exclude, names;
  std::optional<std::string> field, separator, quoting;
  std::optional<std::uint64_t> header_line;

  void declare(Command& command);
  InputOptions options(const ArrowHooks& arrow, ProgressLine& progress) const;
};

/// Parses "id=int,image=ndarray:uint8:32,32,3", in which a shape has commas too.
Columns parse_columns(std::string_view text);

/// A line for each reason why files in input folders were passed over.
std::string describe(const PassedOver& passed_over);

}  // namespace mdsio::cli
