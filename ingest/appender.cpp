#include "ingest/appender.h"

#include <algorithm>

#include <mdsio/warning.h>

#include "base/text.h"
#include "format/widen.h"
#include "ingest/file_names.h"
#include "ingest/first_release.h"
#include "ingest/matcher.h"
#include "ingest/pass.h"
#include "ingest/pending_commit.h"
#include "ingest/row_encoder.h"
#include "ingest/table.h"
#include "writer/dataset_writer.h"

namespace mdsio::records {
namespace {

// Encodes the rows of one row group.
struct EncodeTask {
  EncodeTask(const ColumnRules& rules, const IngestOptions& options)
      : encoder(rules), reject(options.reject) {}

  EncodeTask* run() {
    samples.resize(0);
    ends.clear();
    errors.clear();
    if (group.syntax == Syntax::kSamples) return this;
    for (const Row& row : group.rows) {
      try {
        if (group.syntax == Syntax::kUnfit) {
          const InvalidValue error(cat(group[row]), group.unfit_column);
          throw BadRow(BadRow(error).can_evolve(group.unfit_can_evolve));
        }
        for (const Bytes part : encoder.encode(group[row], group.syntax, partition))
          samples.append(part);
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
  std::string partition;
  RowEncoder encoder;
  bool reject;
  Buffer samples;
  std::vector<std::size_t> ends;                       // For each row.
  std::vector<std::pair<std::size_t, BadRow>> errors;  // With the number of the row.
};

class Appender {
 public:
  Appender(const std::shared_ptr<Store>& dataset, const WriterOptions& settings,
           const ColumnRules& rules, Inputs& inputs, const IngestOptions& options,
           IngestResult& result)
      : rules_(rules),
        inputs_(inputs),
        options_(options),
        result_(result),
        pending_(*dataset, !options.force),
        pass_(inputs.inputs, options.input, false) {
    if (options.dry_run) {
      load_records(load_snapshot(*dataset).index);
      return;
    }
    writer_ = &handle_.emplace(settings, AppendTransaction(dataset, settings)).get();
    load_records(writer_->opened_index());
    pending_.set_rules(rules);
    writer_->resume_from();
    writer_->auto_commit_with([this] {
      note_position(false);
      return pending_.take_hook();
    });
  }

  // Stops the writer first, because its threads may be running hooks of `pending_`.
  ~Appender() { abort(); }

  std::exception_ptr run() {
    result_ = {.columns = rules_.schema.to_columns(),
               .report = std::move(result_.report),
               .passed_over = inputs_.passed_over};
    try {
      for (Input& input : inputs_.inputs) {
        take(input);
        pass_.leave(input);
      }
      if (writer_ == nullptr) pending_.take_hook();
      if (writer_ != nullptr && pending_.is_used()) writer_->finish(std::nullopt);
    } catch (const InvalidArgument&) {
      // The error is in the input, so the store still works and can say what was committed.
      result_.report.add_counts(
          pending_.counts(std::max(abort(), pending_.samples_if_committed())));
      throw;
    } catch (...) {
      result_.report.add_counts(pending_.counts(abort()));
      throw;
    }
    // What an earlier attempt has added, this one has found known.
    result_.known_rows -=
        std::min(result_.known_rows, result_.report.accepted + result_.report.rejected_rows());
    result_.report.add_counts(pending_.counts());
    warn_of_unseen_columns();
    return first_failure_;
  }

 private:
  // How far the rows of the current input have been written or rejected.
  struct Position {
    std::uint64_t rows = 0;
    Chain chain;
  };

  // A forced run ignores all records but its own job's, which it needs in order to resume.
  void load_records(const Index& index) {
    pending_.recorder().load(index.state, [&](const InputRecord& record) {
      const bool is_own = !record.job.empty() && record.job == options_.writer.job;
      if (!options_.force || is_own) ingested_.add(record);
    });
    if (!ingested_.empty() && !index.shards.empty())
      first_schema_ = index.shards.front().config->schema;
  }

  // Returns the samples that have been committed.
  std::uint64_t abort() {
    if (!handle_) return 0;
    handle_->abort();
    return writer_->committed_samples();
  }

  void take(Input& input) {
    const std::string stamp = input.stamp();
    if (const auto rows = ingested_.rows_of_stamp(stamp)) {
      ++result_.known_inputs;
      result_.known_rows += *rows;
      return;
    }
    input_ = &input;
    matcher_.reset();
    noted_.reset();
    ends_open_ = false;
    rejected_here_ = 0;
    const std::optional<Pass::Outcome> outcome = try_to_read(input);
    const std::uint64_t new_rows = position_.rows;
    if (matcher_) result_.known_rows += matcher_->known_rows();
    // Without a stamp the file is read again, and so its warning or error is given again.
    const std::string whole = outcome && outcome->unread.empty() ? stamp : "";
    note_position(true, whole);
    position_ = {};
    if (!outcome) return;
    if (!outcome->unread.empty()) warn(outcome->unread);
    if (outcome->kind == Pass::Outcome::Kind::kGone)
      warn(cat(input.name(), ": this file is gone since its folder was listed"));
    if (!outcome->reason.empty()) {
      result_.passed_over[outcome->reason].push_back(input.name());
    } else if (new_rows != 0) {
      ++result_.inputs;
      std::ranges::for_each(outcome->notes, warn);
      if (new_rows > 1 && rejected_here_ == new_rows) {
        warn(cat(input.name(), ": all of its ", new_rows,
                 " new rows are rejected, and count as taken"));
      }
    } else if (const auto& base = matcher_->base()) {
      ++result_.known_inputs;
      InputRecord again = *base;
      again.stamp = whole;
      if (!whole.empty()) pending_.recognise({.record = std::move(again), .base = base});
    } else {
      ++result_.empty_inputs;
      std::ranges::for_each(outcome->notes, warn);
    }
  }

  // Nothing if the input has failed, and the run goes on. The rows before its error stay taken.
  std::optional<Pass::Outcome> try_to_read(Input& input) {
    try {
      if (input.failure) std::rethrow_exception(input.failure);
      return read(input);
    } catch (const Interrupted&) {
      throw;
    } catch (const Conflict&) {
      throw;
    } catch (const Error& error) {
      if (!options_.reject || must_stop_) throw;
      pool_.drop_all();
      result_.failed[input.name()] = error.what();
      if (!first_failure_) first_failure_ = std::current_exception();
      return std::nullopt;
    }
  }

  void start_matching(Input& input) {
    const std::string& job = options_.writer.job;
    const bool by_count = input.is_pipe() && !job.empty();
    const std::string source = short_hash(by_count ? cat("job ", pipes_++, ' ', job) : input.url());
    const bool may_differ = !input.partition().empty() || input.is_pipe() ||
                            named_as(input.name()) == NamedAs::kTable ||
                            named_as(input.name()) == NamedAs::kUnknown;
    if (first_schema_ && !by_count && may_differ) {
      const auto match = match_first_release(input, options_.input, *first_schema_, ingested_);
      if (match && !ingested_.has(match->current)) {
        ingested_.add(match->current);
        pending_.recognise({.record = match->current, .base = match->older});
      }
    }
    matcher_.emplace(ingested_, input.name(), InputRecord{.source = source, .job = job}, by_count,
                     Chain(input.partition()));
  }

  Pass::Outcome read(Input& input) {
    start_matching(input);
    partition_ = rules_.known_fields(input.partition());
    const RowGroupSink sink = [this](RowGroup& group) { submit(group); };
    for (;;) {
      try {
        Pass::Outcome outcome = pass_.read(input, sink);
        if (outcome.kind == Pass::Outcome::Kind::kTable) {
          Table table(input, options_.input);
          for (const Column& column : rules_.schema) {
            if (table.has_field(column.name)) seen_.insert(column.name);
          }
          table.read(rules_, partition_, sink);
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
    note_partition();
    EncodeTask& task = pool_.acquire(rules_, options_);
    task.chains = std::move(chains);
    task.partition = partition_;
    pool_.start(task, group);
  }

  void note_partition() {
    for (Bytes fields = input_->partition(); !fields.empty();) {
      const std::string key(take_field(fields).name);
      if (!seen_.insert(key).second || rules_.schema.find(key) || !rules_.named.empty()) continue;
      warn(cat(input_->name(), ": its folder's name gives the column ", quote(key),
               ", which the dataset does not ", "have, so it is left out. Use --evolve to add it"));
    }
  }

  void warn_of_unseen_columns() const {
    for (std::size_t i = 0; i < rules_.schema.size() && result_.inputs > 0; ++i) {
      const std::string& name = rules_.schema[i].name;
      const auto has_seen = [&](const EncodeTask& task) { return task.encoder.has_seen(i); };
      if (!rules_.named.contains(name) || seen_.contains(name) ||
          std::ranges::any_of(pool_.tasks(), has_seen))
        continue;
      warn(cat("no new row has the key ", quote(name), ", which --columns names"));
    }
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
      const bool is_bad = error != task.errors.end() && error->first == i;
      if (is_bad) throw_if_fatal(error->second, group, group.rows[i]);
      must_stop_ = true;
      if (is_bad) {
        reject(error++->second, group, group.rows[i]);
      } else {
        if (writer_ != nullptr) writer_->write_encoded(task.sample(i));
        pending_.accept();
      }
      must_stop_ = false;
      position_ = {position_.rows + 1, task.chains[i]};
    }
    pass_.count(group.rows.size());
  }

  void throw_if_fatal(BadRow bad, const RowGroup& group, const Row& row) const {
    if (options_.reject && bad.can_pass(group)) return;
    if (options_.writer.evolve) bad.can_evolve(false);
    const auto column = rules_.schema.find(bad.column());
    std::string other_way;
    if (column && bad.reason().starts_with("wrong value") &&
        widen(rules_.schema[*column].encoding.to_string(), "json")) {
      std::string names;
      for (const Column& each : rules_.schema) {
        names += cat(names.empty() ? "" : ",", each.name, each.name == bad.column() ? "=json" : "");
      }
      other_way = cat(" To keep them, let the column hold any value: --columns ",
                      printable(shell_word(names)));
    }
    bad.throw_if_fatal(options_.reject, input_->name(), group, row, other_way);
  }

  void reject(const BadRow& bad, const RowGroup& group, const Row& row) {
    if (rejected_++ == options_.max_rejects) {
      throw InvalidValue(cat(bad.describe(input_->name(), group, row),
                             "\nThis is one bad row more than the ", *options_.max_rejects,
                             " of --max-rejects. Later files wait until this one is mended, or "
                             "left out with --exclude."),
                         bad.column());
    }
    ++rejected_here_;
    pending_.reject(bad.reason(), bad.to_json(input_->name(), group, row));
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
                      .replaces_base = noted_ && !noted_complete_},
                     input_->name());
    if (complete && (!options_.force || !record.job.empty())) ingested_.add(record);
    noted_ = std::move(record);
    noted_complete_ = complete;
  }

  const ColumnRules& rules_;
  Inputs& inputs_;
  const IngestOptions& options_;
  IngestResult& result_;
  std::optional<WriterHandle> handle_;
  DatasetWriter* writer_ = nullptr;  // Null in a dry run.
  PendingCommit pending_;
  IngestedInputs ingested_;
  Pass pass_;
  std::optional<Schema> first_schema_;  // Where there are records that release 0.1.0 may have made.
  std::uint64_t pipes_ = 0, rejected_ = 0;
  std::set<std::string> seen_;  // The keys of tables and of partitions.
  bool must_stop_ = false;      // Set while an error would be the dataset's, and not the input's.
  std::exception_ptr first_failure_;

  Input* input_ = nullptr;
  std::string partition_;  // Its fields that are columns.
  std::uint64_t rejected_here_ = 0;
  std::optional<Matcher> matcher_;
  Position position_;                 // Counts new rows only.
  std::optional<InputRecord> noted_;  // The last position given to `pending_`.
  bool noted_complete_ = false;
  bool ends_open_ = false;

  TaskPool<EncodeTask> pool_{[this](EncodeTask& task) { write(task); }};
};

}  // namespace

std::exception_ptr append_inputs(const std::shared_ptr<Store>& dataset,
                                 const WriterOptions& settings, const ColumnRules& rules,
                                 Inputs& inputs, const IngestOptions& options,
                                 IngestResult& result) {
  return Appender(dataset, settings, rules, inputs, options, result).run();
}

}  // namespace mdsio::records
