// Remembers what each commit changed besides the shards, so that a revision can be restored.
#pragma once

#include <mdsio/index.h>

namespace mdsio {

/// Adds to `after.undo` how it differs from `before`. To bound the size of the index, the entries
/// of commits that came close together are joined, and the revisions between those are then lost.
void record_undo(const IndexState& before, IndexState& after);

/// Takes the jobs, counts, views and groups back to `revision`, which had `samples` samples. The
/// records of inputs stay. Jobs and counts are right only if no entry of `state.undo` spans the
/// revision, and it is not before `state.undo_from`.
void rewind(IndexState& state, std::uint64_t revision, std::uint64_t samples);

}  // namespace mdsio
