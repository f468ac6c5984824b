#include "ingest/first_release.h"

#include <mdsio/warning.h>

#include "ingest/matcher.h"
#include "ingest/pass.h"
#include "ingest/row_reader.h"
#include "ingest/table.h"

namespace mdsio::records {
namespace {

class OlderMatcher {
 public:
  OlderMatcher(const IngestedInputs& ingested, Bytes partition)
      : ingested_(ingested), current_(partition) {}

  void add(const RowGroup& group) {
    for (const Row& row : group.rows) {
      older_.extend(group.syntax == Syntax::kUnfit ? Bytes() : group[row]);
      current_.extend(group.identity(row));
      if (++rows_ == 1) {
        head_ = older_.head();
        current_head_ = current_.head();
        next_count_ = ingested_.next_count(head_, 0);
      }
      if (rows_ == next_count_) {
        const InputRecord older{head_, rows_, older_.content()};
        if (ingested_.has(older)) match_ = {older, {current_head_, rows_, current_.content()}};
        next_count_ = ingested_.next_count(head_, rows_);
      }
      if (next_count_ == 0) throw Enough();
    }
  }

  const std::string& head() const { return head_; }
  const std::optional<OlderMatch>& match() const { return match_; }

 private:
  const IngestedInputs& ingested_;
  Chain older_, current_;
  std::string head_, current_head_;
  std::uint64_t rows_ = 0, next_count_ = 0;
  std::optional<OlderMatch> match_;
};

}  // namespace

std::optional<OlderMatch> match_first_release(Input& input, const InputOptions& options,
                                              const Schema& schema,
                                              const IngestedInputs& ingested) {
  OlderMatcher matcher(ingested, input.partition());
  const RowGroupSink sink = [&](RowGroup& group) { matcher.add(group); };
  InputOptions quiet = options;
  quiet.on_progress = nullptr;
  bool is_lossy = !input.partition().empty();
  try {
    const RowGroupSink if_partitioned = [&](RowGroup& group) {
      if (input.partition().empty() || group.syntax == Syntax::kFields) throw Enough();
      sink(group);
    };
    if (Pass({}, quiet, true).read(input, if_partitioned).kind == Pass::Outcome::Kind::kTable) {
      Table table(input, options);
      is_lossy |= table.has_more_than(schema);
      ColumnRules rules{schema};
      for (const Column& column : schema) rules.named.insert(column.name);
      table.read(rules, {}, sink);
    }
  } catch (const Enough&) {           // Ignored: no longer record is left.
  } catch (const InvalidArgument&) {  // Ignored: that release got no further either.
  } catch (const CorruptData&) {      // Ignored: nor did it here.
  }
  const std::optional<OlderMatch>& match = matcher.match();
  const InputRecord* before = ingested.latest(short_hash(input.url()));
  const bool is_same_file = before != nullptr && before->head == matcher.head();
  if (is_same_file && before->rows > (match ? match->older.rows : 0))
    refuse_rewritten(input.name(), *before);
  if (match && is_lossy && !is_same_file && !ingested.has(match->current)) {
    warn(cat(input.name(), ": its first ", match->older.rows,
             " rows are skipped, because an earlier input had the same ",
             "values in the dataset's columns. The record of that does not cover its other fields "
             "or its folder's name"));
  }
  return match;
}

}  // namespace mdsio::records
