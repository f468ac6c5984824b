// What a dataset has already ingested. An InputRecord says that the first rows of an input,
// identified by their hash, are in the dataset or its rejects. That stays true until an overwrite,
// so records never have to be changed. A record's head is the hash of the first row, and its stamp
// a hash of the file's version.
#pragma once

#include <optional>
#include <set>
#include <unordered_map>

#include <mdsio/index.h>

namespace mdsio::records {

/// The records that one run found in the index, and those that it added. Not thread-safe.
class IngestedInputs {
 public:
  void add(const InputRecord& record) {
    contents_.emplace(record.head, record.rows, record.content);
    if (!record.stamp.empty()) stamps_[record.stamp] = record.rows;
    if (!record.source.empty()) latest_[record.source] = record;
  }

  bool empty() const { return contents_.empty(); }

  /// The row count of the input with this stamp, if all of it was ingested.
  std::optional<std::uint64_t> rows_of_stamp(const std::string& stamp) const {
    const auto found = stamps_.find(stamp);
    return found == stamps_.end() ? std::nullopt : std::optional(found->second);
  }

  /// The smallest row count above `rows` that a record with this head has, or 0.
  std::uint64_t next_count(const std::string& head, std::uint64_t rows) const {
    const auto next = contents_.lower_bound({head, rows + 1, {}});
    return next != contents_.end() && std::get<0>(*next) == head ? std::get<1>(*next) : 0;
  }

  /// Whether a record has this one's head, rows and content.
  bool has(const InputRecord& record) const {
    return contents_.contains({record.head, record.rows, record.content});
  }

  /// The newest record of `source`, or null.
  const InputRecord* latest(const std::string& source) const {
    const auto found = latest_.find(source);
    return found == latest_.end() ? nullptr : &found->second;
  }

 private:
  std::set<std::tuple<std::string, std::uint64_t, std::string>> contents_;
  std::unordered_map<std::string, std::uint64_t> stamps_;
  std::unordered_map<std::string, InputRecord> latest_;
};

}  // namespace mdsio::records
