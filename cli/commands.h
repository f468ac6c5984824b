// The subcommands of `mds`. Each declares its arguments, parses them and does its work.
#pragma once

#include "cli/command.h"
#include "cli/programs.h"

namespace mdsio::cli {

void run_append(const ArrowHooks& arrow, Command command);
void run_partition(const ArrowHooks& arrow, Command command);
void run_cat(Command command);
void run_bench(Command command);
void run_gc(Command command);
void run_info(Command command);
void run_log(Command command);
void run_verify(Command command);
void run_checksum(Command command);
void run_reindex(Command command);
void run_compact(Command command);
void run_delete(Command command);
void run_tag(Command command);
void run_revert(Command command);
void run_view(Command command);
void run_add_columns(const ArrowHooks& arrow, Command command);
void run_count_tokens(Command command);
void run_rejects(Command command);
void run_export(const ArrowHooks& arrow, Command command);
void run_stats(const ArrowHooks& arrow, Command command);

}  // namespace mdsio::cli
