// Reports and rejects files through commits, merges and copies.
//
// The functions that take a IndexEdit write their files inside a Change. Such a file needs no check
// against gc: a collection that could have listed it makes that attempt to commit lose its race.
#pragma once

#include <span>

#include "index/commit.h"
#include "index/parts.h"

namespace mdsio {

/// The largest number that our part of the index holds.
inline constexpr std::uint64_t kMaxCount = INT64_MAX / 2;

/// Throws InvalidArgument, and changes nothing, if the sum passes kMaxCount.
void add_count(std::map<std::string, std::uint64_t>& counts, const std::string& name,
               std::uint64_t amount);

/// The files other than shards that belong to a dataset with this state.
std::vector<std::string> side_files(const IndexState& state);

/// Forgets the inputs and reports, and retires their files.
void clear_records(IndexEdit& edit);

/// Stores `rows` as a rejects file and names it. Many small files are joined into one.
void add_rejects(Store& store, const Payload& rows, IndexEdit& edit);

/// Takes over the reports of `parts`, drops those of the `removed` folders, and joins the rejects
/// if they changed. False if all is as it was.
bool merge_reports(Store& root, std::span<const Part> parts, std::span<const std::string> removed,
                   bool dry_run, IndexEdit& edit);

/// Gives `target` the report of `source` and a copy of its rejects. False if it has them.
bool copy_report(Store& source, const Report& report, Store& target, IndexEdit& edit);

}  // namespace mdsio
