// The dataset's records of its inputs. Each says that some rows, known by their hash, are in the
// dataset or its rejects. That stays true until an overwrite, so records need only be added.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "index/commit.h"

namespace mdsio::records {

/// The records as one run knows them: those that it found, and its own. Not thread-safe.
class IngestedInputs {
 public:
  void add(const InputRecord& record);

  /// The rows of the input that had this stamp when it was taken whole.
  std::optional<std::uint64_t> rows_of_stamp(const std::string& stamp) const;
  /// The smallest count above `rows` that a record with this head has, or 0.
  std::uint64_t next_count(const std::string& head, std::uint64_t rows) const;
  /// Whether a record has this one's head, rows and content.
  bool has(const InputRecord& record) const;
  /// What was last taken from `source`; null if nothing.
  const InputRecord* latest(const std::string& source) const;

 private:
  std::set<std::tuple<std::string, std::uint64_t, std::string>> contents_;
  std::unordered_map<std::string, std::uint64_t> stamps_;
  std::unordered_map<std::string, InputRecord> latest_;
};

/// One input has been taken further.
struct Advance {
  InputRecord record;
  /// The record that it continues, which must still be there.
  std::optional<InputRecord> base;
  /// Whether the base only marked this run's progress, and can go.
  bool replaces_base = false;
};

/// Reads and writes the records of one dataset for one run. One thread at a time may use it.
class LedgerKeeper {
 public:
  /// With `exclusive`, record() refuses an input that another writer has begun to take meanwhile.
  LedgerKeeper(Store& store, bool exclusive) : store_(store), exclusive_(exclusive) {}

  /// Passes each record of the index on, oldest first. Comes before record().
  void load(const IndexState& state, const std::function<void(const InputRecord&)>& on_record);

  /// For a CommitHook. `step` rises from 1 with each mark, and is the same when a mark runs again.
  /// Throws Conflict.
  void record(IndexEdit& edit, std::uint64_t step, std::span<const Advance> advances);

 private:
  std::vector<InputRecord> read_list(const InputList& list);
  void notice(const IndexState& state, std::uint64_t step);
  bool holds(const IndexState& state, const InputRecord& record) const;
  void move_to_list(IndexEdit& edit);

  Store& store_;
  bool exclusive_;
  // By their keys, the records that are not news, and the step that wrote each; 0 if it was found.
  std::unordered_map<std::uint64_t, std::uint64_t> steps_;
  std::map<std::string, std::unordered_set<std::uint64_t>> lists_;  // The keys in each.
  std::unordered_set<std::string> contested_;  // Heads that other writers have recorded.
};

}  // namespace mdsio::records
