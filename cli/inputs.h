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
  /// Inputs have the settings of the `output`, if they have none of their own and are all URLs of
  /// its kind or local.
  InputOptions options(const std::vector<std::string>& inputs, const std::string& output,
                       const StorageOptions& output_storage, const Lent& lent, Meter& meter) const;
};

/// A line about the files in folders that were not read, or nothing.
std::string describe_ignored(const std::vector<std::string>& files);

}  // namespace mdsio::cli
