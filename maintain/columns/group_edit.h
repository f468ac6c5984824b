// What both ways of adding columns share: which samples need values, and the commit.
#pragma once

#include <mdsio/columns.h>

#include "index/commit.h"

namespace mdsio {

/// A new group, or an extension of one. A plain value.
struct GroupEdit {
  Columns columns;
  std::string job;
  std::string group;    ///< The id of the one to extend. Empty for a new one.
  std::string lineage;  ///< In which `samples` were numbered.
  SampleRange samples;
};

/// For all samples that lack `columns`. Throws AlreadyExists if one of those exists, unless `job`
/// has added exactly these.
GroupEdit plan_group(const Store& store, const Index& index, const Columns& columns,
                     const std::string& job);

/// The settings of a group's shards, which get the piece size of the dataset's `own`.
/// Throws InvalidArgument.
WriterOptions group_options(const Columns& columns, const std::string& compression,
                            std::span<const ShardEntry> own = {});

/// Whether another call has made the same edit, so that nothing is left to do.
bool is_done(const Index& index, const GroupEdit& edit);

/// Commits `shards`, which hold the edit's samples. `check_files` runs in the Change, to check that
/// gc has left them.
AddColumnsResult commit_group(Store& store, IndexSnapshot snapshot, const GroupEdit& edit,
                              const std::vector<ShardEntry>& shards,
                              const std::function<void(const Index&)>& check_files);

/// The operation in the log after which no part that was done before counts.
inline constexpr std::string_view kRemoveColumns = "remove-columns";

}  // namespace mdsio
