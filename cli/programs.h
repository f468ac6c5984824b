// The two commands, as functions that an executable or the Python package runs.
#pragma once

#include <string>
#include <vector>

namespace mdsio::cli {

/// `args` follow the program's name. The result is the exit status.
int run_mds(const std::vector<std::string>& args);
int run_merge_index(const std::vector<std::string>& args);

}  // namespace mdsio::cli
