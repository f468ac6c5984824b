// What the commands that read files of records share.
#pragma once

#include <mdsio/ingest.h>

#include "cli/command.h"
#include "cli/meter.h"
#include "cli/programs.h"

namespace mdsio::cli {

struct InputArguments {
  std::string format = "auto";
  StorageOptions storage;

  /// Adds --format and --input-storage-option.
  void declare(Command& command);
  InputOptions options(const Lent& lent, Meter& meter) const;
};

/// A line about the files in folders that were not read, or nothing.
std::string describe_ignored(const std::vector<std::string>& files);

}  // namespace mdsio::cli
