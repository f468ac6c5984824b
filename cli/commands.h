// The subcommands of `mds`. Each function declares one, with its arguments and its action.
#pragma once

#include "cli/command.h"
#include "cli/programs.h"

namespace mdsio::cli {

void add_append(Command mds, const ArrowHooks& arrow);
void add_partition(Command mds, const ArrowHooks& arrow);
void add_cat(Command mds);
void add_bench(Command mds);
void add_gc(Command mds);
void add_info(Command mds);
void add_log(Command mds);
void add_verify(Command mds);
void add_reindex(Command mds);
void add_compact(Command mds);
void add_delete(Command mds);
void add_export(Command mds, const ArrowHooks& arrow);
void add_stats(Command mds, const ArrowHooks& arrow);

}  // namespace mdsio::cli
