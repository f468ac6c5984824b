// The options --index and --index-file, which `mds delete` and `mds view` share.
#pragma once

#include <mdsio/rewrite.h>

#include "cli/command.h"

namespace mdsio::cli {

struct SampleListArguments {
  std::vector<std::string> index;
  std::optional<std::string> file;

  void declare(Command& command);
  /// Nothing if neither was given. Throws UsageError.
  std::optional<std::vector<SampleRange>> read() const;
};

/// Calls `take` for each item of a list separated by commas or white space.
void for_each_item(std::string_view text, const std::function<void(std::string_view)>& take);

}  // namespace mdsio::cli
