// Keeps the dataset's InputRecords: in the index, and the older ones in list files.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "index/commit.h"

namespace mdsio::records {

/// More rows of one input have been ingested.
struct Advance {
  InputRecord record;
  /// The record that it continues, which must still be in the index.
  std::optional<InputRecord> base;
  /// Whether the base was only a checkpoint of this run, and can be removed.
  bool replaces_base = false;
};

/// Reads and writes the records of one dataset for one run. One thread at a time may use it.
class InputRecorder {
 public:
  /// With `exclusive`, record() refuses an input that another writer has begun meanwhile.
  InputRecorder(Store& store, bool exclusive) : store_(store), exclusive_(exclusive) {}

  /// Calls `on_record` for each record of the index, oldest first. Call it before record().
  void load(const IndexState& state, const std::function<void(const InputRecord&)>& on_record);

  /// Adds `advances` to `edit`, from a CommitHook. `step` numbers the hooks from 1, and is the same
  /// when a hook runs again. Throws Conflict.
  void record(IndexEdit& edit, std::uint64_t step, std::span<const Advance> advances);

 private:
  std::vector<InputRecord> read_list(const InputList& list);
  void find_contested(const IndexState& state, std::uint64_t step);
  bool holds(const IndexState& state, const InputRecord& record) const;
  void move_to_list(IndexEdit& edit);

  Store& store_;
  bool exclusive_;
  // For the key of each known record, the step that wrote it, or 0 if load() found it.
  std::unordered_map<std::uint64_t, std::uint64_t> steps_;
  std::map<std::string, std::unordered_set<std::uint64_t>> lists_;  // The keys in each file.
  std::unordered_set<std::string> contested_;  // Heads that other writers have recorded.
};

}  // namespace mdsio::records
