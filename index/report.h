// Maintains reports and rejects files in commits, merges and copies.
//
// The functions that take an IndexEdit write their files inside a Change. Such files need no
// check_not_collected(): a gc that could have listed one makes that commit attempt lose its race.
#pragma once

#include <span>

#include "index/commit.h"
#include "index/parts.h"

namespace mdsio {

/// The largest count that the index's state may hold.
inline constexpr std::uint64_t kMaxCount = INT64_MAX / 2;

/// Throws InvalidArgument, and changes nothing, if the sum passes kMaxCount.
void add_count(std::map<std::string, std::uint64_t>& counts, const std::string& name,
               std::uint64_t amount);

/// The files other than shards that belong to a dataset with this state.
std::vector<std::string> side_files(const IndexState& state);

/// Clears the input records and reports, and retires their files.
void clear_records(IndexEdit& edit);

/// Gives `sink` the bytes of `files`, end to end. A missing one is only a warning, because users
/// delete those they have read.
void read_rejects_files(Store& store, std::span<const RejectsFile> files, const ByteSink& sink);

/// Stores `rows` as a rejects file and adds it to the report. Many small files are joined into one.
void add_rejects(Store& store, const Payload& rows, IndexEdit& edit);

/// Adopts the reports of `parts`, drops those of the `removed` folders, and joins the rejects if
/// they changed. Returns false if nothing changed.
bool merge_reports(Store& root, std::span<const Part> parts, std::span<const std::string> removed,
                   bool dry_run, IndexEdit& edit);

/// Gives `target` the report of `source` and a copy of its rejects. Returns false if it had them.
bool copy_report(Store& source, const Report& report, Store& target, IndexEdit& edit);

}  // namespace mdsio
