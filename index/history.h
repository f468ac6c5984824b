// The log of recent commits, and the brief history of those before it.
#pragma once

#include "index/snapshot.h"

namespace mdsio {

/// Logs the index as it is now. The oldest entries move to the history, which forgets a lineage
/// once gc has removed its index.
void log_commit(Index& index, std::string id, std::string_view operation);

/// Throws InvalidArgument if `index` does not know the revision.
DatasetVersion version_of_revision(const Store& store, const Index& index, std::uint64_t revision);

}  // namespace mdsio
