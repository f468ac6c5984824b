#include "ingest/appender.h"

#include <mdsio/warning.h>

#include "base/text.h"
#include "format/hash.h"
#include "ingest/matcher.h"
#include "ingest/pass.h"
#include "ingest/pending_commit.h"
#include "ingest/row_encoder.h"
#include "ingest/table.h"
#include "writer/dataset_writer.h"

namespace mdsio::records {
namespace {

std::string short_hash(const std::string& text) {
  return text.empty() ? text : hash_hex("xxh3_64", text);
}

// Encodes the rows of one row group.
struct EncodeTask {
  EncodeTask(const Schema& schema, const IngestOptions& options)
      : encoder(schema, !options.writer.columns.empty()), reject(options.reject) {}

  EncodeTask* run() {
    samples.resize(0);
    ends.clear();
    errors.clear();
    if (group.syntax == Syntax::kSamples) return this;
    for (const Row& row : group.rows) {
      try {
        if (group.syntax == Syntax::kUnfit) {
          throw BadRow(InvalidValue(std::string(group[row]), group.unfit_column));
        }
        for (const Bytes part : encoder.encode(group[row], group.syntax)) samples.append(part);
      } catch (const BadRow& error) {
        errors.emplace_back(ends.size(), error);
        if (!reject) break;
      }
      ends.push_back(samples.size());
    }
    return this;
  }

  Bytes sample(std::size_t i) const {
    if (group.syntax == Syntax::kSamples) return group[group.rows[i]];
    const std::size_t begin = i == 0 ? 0 : ends[i - 1];
    return samples.view().substr(begin, ends[i] - begin);
  }

  RowGroup group;
  std::vector<Chain> chains;  // For each row.
  RowEncoder encoder;
  bool reject;
  Buffer samples;
  std::vector<std::size_t> ends;                       // For each row.
  std::vector<std::pair<std::size_t, BadRow>> errors;  // With the number of the row.
};

class Appender {
 public:
  Appender(const Location& dataset, const WriterOptions& settings, Inputs& inputs,
           const IngestOptions& options)
      : inputs_(inputs),
        options_(options),
        handle_(settings, AppendTransaction(dataset, settings)),
        pending_(writer_.store(), !options.force),
        pass_(inputs, options.input, false) {
    // A forced run ignores all records but its own job's, which it needs in order to resume.
    pending_.recorder().load(writer_.opened_index().state, [&](const InputRecord& record) {
      const bool is_own = !record.job.empty() && record.job == options.writer.job;
      if (!options.force || is_own) ingested_.add(record);
    });
    writer_.resume_from();
    writer_.auto_commit_with([this] {
      note_position(false);
      return pending_.take_hook();
    });
  }

  // Stops the writer first, because its threads may be running hooks of `pending_`.
  ~Appender() { handle_.abort(); }

  void run(IngestResult& result) {
    result = {.columns = writer_.schema().to_columns(),
              .report = std::move(result.report),
              .ignored = inputs_.ignored};
    try {
      for (Input& input : inputs_.inputs) {
        take(input, result);
        pass_.leave(input);
      }
      if (pending_.is_used()) writer_.finish(std::nullopt);
    } catch (const InvalidArgument&) {
      // The error is in the input, so the store still works and can say what was committed.
      handle_.abort();
      result.report.add_counts(
          pending_.counts(std::max(writer_.committed_samples(), pending_.samples_if_committed())));
      throw;
    } catch (...) {
      handle_.abort();
      result.report.add_counts(pending_.counts(writer_.committed_samples()));
      throw;
    }
    result.report.add_counts(pending_.counts());
  }

 private:
  // How far the rows of the current input have been written or rejected.
  struct Position {
    std::uint64_t rows = 0;
    Chain chain{};
  };

  void take(Input& input, IngestResult& result) {
    const std::string& job = options_.writer.job;
    const std::string stamp = short_hash(input.version());
    if (const auto rows = ingested_.rows_of_stamp(stamp)) {
      ++result.known_inputs;
      result.known_rows += *rows;
      return;
    }
    const bool by_count = input.is_pipe() && !job.empty();
    const std::string source = short_hash(by_count ? cat("job ", pipes_++, ' ', job) : input.url());
    input_ = &input;
    matcher_.emplace(ingested_, input.name(), InputRecord{.source = source, .job = job}, by_count);
    noted_.reset();
    ends_open_ = false;

    const Pass::Outcome outcome = read(input);
    if (outcome.kind == Pass::Outcome::Kind::kForeign) result.ignored.push_back(input.name());
    if (outcome.kind == Pass::Outcome::Kind::kGone) {
      warn(cat(input.name(), ": this file is gone since its folder was listed"));
    }
    if (!outcome.unread.empty()) warn(outcome.unread);

    // Without a stamp the file is read again, and so the warning is given again.
    const std::string whole = outcome.unread.empty() ? stamp : "";
    const auto& base = matcher_->base();
    result.known_rows += matcher_->known_rows();
    if (position_.rows != 0) {
      ++result.inputs;
      note_position(true, whole);
      position_ = {};
    } else if (base) {
      ++result.known_inputs;
      InputRecord again = *base;
      again.stamp = whole;
      if (!whole.empty()) pending_.recognise({.record = std::move(again), .base = base});
    }
  }

  Pass::Outcome read(Input& input) {
    const RowGroupSink sink = [this](RowGroup& group) { submit(group); };
    for (;;) {
      try {
        Pass::Outcome outcome = pass_.read(input, sink);
        if (outcome.kind == Pass::Outcome::Kind::kTable) {
          Table(input, options_.input)
              .read(writer_.schema(), !options_.writer.columns.empty(), sink);
        }
        if (outcome.kind != Pass::Outcome::Kind::kGone) matcher_->finish();
        pool_.finish_all();
        return outcome;
      } catch (const Matcher::ReadAgain&) {
        // Ignored: no row has been written, and the matcher now knows where the new ones begin.
      }
    }
  }

  void submit(RowGroup& group) {
    std::vector<Chain> chains = matcher_->admit(group);
    if (matcher_->is_settled()) input_->last_read();
    if (chains.empty()) return;
    EncodeTask& task = pool_.acquire(writer_.schema(), options_);
    task.chains = std::move(chains);
    pool_.start(task, group);
  }

  void write(const EncodeTask& task) {
    const RowGroup& group = task.group;
    auto error = task.errors.begin();
    for (std::size_t i = 0; i < group.rows.size(); ++i) {
      if (group.ends_open && i + 1 == group.rows.size()) {
        // This line has no end yet. Record the position before it, which still matches if it grows.
        note_position(true);
        ends_open_ = true;
      }
      if (error == task.errors.end() || error->first != i) {
        writer_.write_encoded(task.sample(i));
        pending_.accept();
      } else {
        const BadRow& bad = error++->second;
        bad.throw_if_fatal(options_.reject, input_->name(), group, group.rows[i]);
        pending_.reject(bad.reason(), bad.to_json(input_->name(), group, group.rows[i]));
      }
      position_ = {position_.rows + 1, task.chains[i]};
    }
    pass_.count(group.rows.size());
  }

  // Records how far the input has come. The next record replaces this one unless it is `complete`:
  // a copy of the file as it is now may be ingested later, and must still match.
  void note_position(bool complete, const std::string& stamp = {}) {
    if (position_.rows == 0) return;
    InputRecord record = matcher_->record(matcher_->known_rows() + position_.rows, position_.chain);
    if (!complete && noted_ && noted_->rows == record.rows) return;
    record.stamp = stamp;
    if (ends_open_) record.source.clear();
    pending_.advance({.record = record,
                      .base = noted_ ? noted_ : matcher_->base(),
                      .replaces_base = noted_ && !noted_complete_});
    if (complete && (!options_.force || !record.job.empty())) ingested_.add(record);
    noted_ = std::move(record);
    noted_complete_ = complete;
  }

  Inputs& inputs_;
  const IngestOptions& options_;
  WriterHandle handle_;
  DatasetWriter& writer_ = handle_.get();
  PendingCommit pending_;
  IngestedInputs ingested_;
  Pass pass_;
  std::uint64_t pipes_ = 0;

  Input* input_ = nullptr;
  std::optional<Matcher> matcher_;
  Position position_;                 // Counts new rows only.
  std::optional<InputRecord> noted_;  // The last position given to `pending_`.
  bool noted_complete_ = false;
  bool ends_open_ = false;

  TaskPool<EncodeTask> pool_{[this](EncodeTask& task) { write(task); }};
};

}  // namespace

void append_inputs(const Location& dataset, const WriterOptions& settings, Inputs& inputs,
                   const IngestOptions& options, IngestResult& result) {
  Appender(dataset, settings, inputs, options).run(result);
}

}  // namespace mdsio::records
