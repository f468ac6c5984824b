// The subcommands of `mds`, one source file each.
#pragma once

#include "cli/command.h"

namespace mdsio::cli {

void add_cat(Command mds);
void add_gc(Command mds);

}  // namespace mdsio::cli
