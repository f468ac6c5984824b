#include "ingest/ingested_inputs.h"

namespace mdsio::records {

void IngestedInputs::add(const InputRecord& record) {
  contents_.emplace(record.head, record.rows, record.content);
  if (!record.stamp.empty()) stamps_[record.stamp] = record.rows;
  if (!record.source.empty()) latest_[record.source] = record;
}

std::optional<std::uint64_t> IngestedInputs::rows_of_stamp(const std::string& stamp) const {
  const auto found = stamps_.find(stamp);
  return found == stamps_.end() ? std::nullopt : std::optional(found->second);
}

std::uint64_t IngestedInputs::next_count(const std::string& head, std::uint64_t rows) const {
  const auto next = contents_.lower_bound({head, rows + 1, {}});
  return next != contents_.end() && std::get<0>(*next) == head ? std::get<1>(*next) : 0;
}

bool IngestedInputs::has(const InputRecord& record) const {
  return contents_.contains({record.head, record.rows, record.content});
}

const InputRecord* IngestedInputs::latest(const std::string& source) const {
  const auto found = latest_.find(source);
  return found == latest_.end() ? nullptr : &found->second;
}

}  // namespace mdsio::records
