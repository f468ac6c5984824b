// The input options that `mds append` and `mds partition` share.
#pragma once

#include <mdsio/ingest.h>

#include "cli/command.h"
#include "cli/programs.h"
#include "cli/progress_line.h"

namespace mdsio::cli {

struct InputArguments {
  std::string format = "auto";
  StorageOptions storage;

  /// Adds --format and --input-storage-option.
  void declare(Command& command);
  InputOptions options(const ArrowHooks& arrow, ProgressLine& progress) const;
};

/// A line that lists the files that were skipped in input folders. Empty if there are none.
std::string describe_ignored(const std::vector<std::string>& files);

}  // namespace mdsio::cli
