#include "ingest/matcher.h"

#include <mdsio/warning.h>

#include "base/text.h"

namespace mdsio::records {

void refuse_rewritten(const std::string& name, const InputRecord& before) {
  throw InvalidArgument(cat(name, ": this file was rewritten: it begins as it did, but its first ",
                            before.rows,
                            " rows are not those that were taken from it.\n"
                            "Put only its new or corrected rows in another file, and move this one "
                            "away or --exclude it."));
}

Matcher::Matcher(const IngestedInputs& ingested, std::string name, InputRecord prototype,
                 bool by_count, Chain start)
    : ingested_(ingested),
      name_(std::move(name)),
      prototype_(std::move(prototype)),
      by_count_(by_count && ingested.latest(prototype_.source) != nullptr),
      start_(start),
      settled_(by_count_) {
  if (by_count_) base_ = *ingested.latest(prototype_.source);
}

InputRecord Matcher::record(std::uint64_t rows, const Chain& chain) const {
  InputRecord record = prototype_;
  record.rows = rows;
  record.content = chain.content();
  return record;
}

std::vector<Chain> Matcher::admit(RowGroup& group) {
  std::vector<Chain> chains;
  for (const Row& row : group.rows) {
    chain_.extend(group.identity(row));
    if (++rows_ == 1) {
      prototype_.head = chain_.head();
      next_count_ = ingested_.next_count(prototype_.head, 0);
    }
    if (is_new()) chains.push_back(chain_);
  }
  group.rows.erase(group.rows.begin(), group.rows.end() - std::ssize(chains));
  return chains;
}

bool Matcher::is_new() {
  if (!settled_ && rows_ == next_count_) {
    if (InputRecord here = record(rows_, chain_); ingested_.has(here)) base_ = std::move(here);
    next_count_ = ingested_.next_count(prototype_.head, rows_);
    return false;
  }
  if (!settled_ && next_count_ == 0) settle(rows_ - 1);
  if (settled_ && rows_ == known_rows() && record(rows_, chain_).content != base_->content) {
    if (!by_count_) refuse_change();
    warn(cat(name_, ": its first ", rows_, " rows are skipped, because the job ",
             quote(prototype_.job), " has taken so many, but they are not the same rows"));
  }
  return settled_ && rows_ > known_rows();
}

void Matcher::finish() {
  if (!settled_ && rows_ != known_rows()) settle(rows_);
  if (rows_ >= known_rows()) return;
  if (!by_count_) refuse_change();
  warn(cat(name_, ": its ", rows_, " rows are skipped, because the job ", quote(prototype_.job),
           " has taken ", known_rows()));
}

// Makes the match final, once the input is known to have new rows.
void Matcher::settle(std::uint64_t rows_passed) {
  check_history();
  settled_ = true;
  if (rows_passed == known_rows()) return;
  rows_ = 0;
  chain_ = start_;
  throw ReadAgain();
}

void Matcher::check_history() const {
  const InputRecord* const before = ingested_.latest(prototype_.source);
  if (before != nullptr && before->head == prototype_.head && before->rows > known_rows()) {
    refuse_rewritten(name_, *before);
  }
  // A last line without a line end has a record of its own, after that of the lines before it.
  if (base_ && before != nullptr && before->head == prototype_.head &&
      ingested_.next_count(prototype_.head, known_rows()) == known_rows() + 1) {
    warn(cat(name_, ": row ", known_rows() + 1,
             " was taken before it had a line end, and has changed since. The dataset gets both"));
  }
  if (base_) return;
  if (before != nullptr) {
    warn(cat(name_, ": this file had other content when it was last taken, so all of it is added"));
  } else if (ingested_.next_count(prototype_.head, 0) != 0) {
    warn(cat(name_,
             ": it begins like an earlier input but is no copy of it, so all of it is added"));
  }
}

void Matcher::refuse_change() const {
  throw Conflict(cat(name_, ": the file changed while it was read"));
}

}  // namespace mdsio::records
