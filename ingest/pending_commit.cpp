#include "ingest/pending_commit.h"

#include <algorithm>

#include "index/report.h"

namespace mdsio::records {

void PendingCommit::reject(const std::string& reason, Bytes line) {
  if (!rejects_) rejects_.emplace();
  if (!new_rejects_) new_rejects_.emplace(*rejects_);
  new_rejects_->add(rejects_->append(line));
  ++counts_.rejected[reason];
}

void PendingCommit::advance(Advance advance, const std::string& input) {
  if (inputs_.empty() || inputs_.back() != input) inputs_.push_back(input);
  advances_.push_back(std::move(advance));
  has_changes_ = true;
}

CommitHook PendingCommit::take_hook() {
  if (!std::exchange(has_changes_, false)) return nullptr;
  samples_ += counts_.accepted;
  if (!counts_.rejected.empty())
    rejected_.emplace_back(samples_, Report{.rejected = counts_.rejected});
  return [this, step = ++steps_, samples = samples_, advances = std::exchange(advances_, {}),
          inputs = std::exchange(inputs_, {}), counts = std::exchange(counts_, {}),
          rejects = std::exchange(new_rejects_, std::nullopt)](IndexEdit& edit) {
    recorder_.record(edit, step, advances);
    for (const std::string& input : inputs) {
      if (edit.inputs.empty() || edit.inputs.back() != input) edit.inputs.push_back(input);
    }
    const auto add = [](const ColumnRules::Names& columns, std::vector<std::string>& kept) {
      for (const std::string& column : columns) {
        if (std::ranges::count(kept, column) == 0) kept.push_back(column);
      }
    };
    if (rules_ != nullptr) {
      add(rules_->inferred, edit.index.state.inferred);
      add(rules_->nullable_text, edit.index.state.nullable_text);
    }
    edit.index.state.report.add_counts(counts);
    if (rejects) add_rejects(store_, *rejects, edit);
    tried_commit_ = edit.commit_id;
    tried_samples_ = samples;
  };
}

std::uint64_t PendingCommit::samples_if_committed() const {
  if (tried_commit_.empty()) return 0;
  const Index index = load_snapshot(store_).index;
  return std::ranges::count(index.state.log, tried_commit_, &LogEntry::id) != 0 ? tried_samples_
                                                                                : 0;
}

Report PendingCommit::counts(std::optional<std::uint64_t> samples) const {
  Report total{.accepted = samples.value_or(samples_)};
  for (const auto& [up_to, counts] : rejected_) {
    if (!samples || (*samples != 0 && up_to <= *samples)) total.add_counts(counts);
  }
  return total;
}

}  // namespace mdsio::records
