#include "ingest/appender.h"

#include <mdsio/warning.h>

#include "base/text.h"
#include "format/hash.h"
#include "ingest/infer.h"
#include "ingest/row_encoder.h"
#include "ingest/table.h"

namespace mdsio::records {
namespace {

std::string short_hash(const std::string& text) {
  return text.empty() ? text : hash_hex("xxh3_64", text);
}

}  // namespace

// Encodes the rows of one block.
struct Appender::Task {
  Task(const Schema& schema, const IngestOptions& options)
      : encoder(schema, !options.writer.columns.empty()), reject(options.reject) {}

  Task* run() {
    samples.resize(0);
    ends.clear();
    faults.clear();
    if (block.syntax == Syntax::kSamples) return this;
    for (const Row& row : block.rows) {
      try {
        if (block.syntax == Syntax::kUnfit) {
          throw BadRow(InvalidValue(std::string(block[row]), block.unfit_column));
        }
        for (const Bytes part : encoder.encode(block[row], block.syntax)) samples.append(part);
      } catch (const BadRow& fault) {
        faults.emplace_back(ends.size(), fault);
        if (!reject) break;
      }
      ends.push_back(samples.size());
    }
    return this;
  }

  Bytes sample(std::size_t i) const {
    if (block.syntax == Syntax::kSamples) return block[block.rows[i]];
    const std::size_t begin = i == 0 ? 0 : ends[i - 1];
    return samples.view().substr(begin, ends[i] - begin);
  }

  RowGroup block;
  std::vector<Chain> chains;  // For each row.
  RowEncoder encoder;
  bool reject;
  Buffer samples;
  std::vector<std::size_t> ends;                       // For each row.
  std::vector<std::pair<std::size_t, BadRow>> faults;  // With the number of the row.
};

Appender::Appender(const Location& dataset, const WriterOptions& settings, Inputs& inputs,
                   const IngestOptions& options)
    : inputs_(inputs),
      options_(options),
      handle_(settings, AppendTransaction(dataset, settings)),
      journal_(writer_.store(), !options.force),
      pass_(inputs, options.input, false) {
  // A forced run heeds only what its own job has taken, and so can be resumed.
  journal_.keeper().load(writer_.opened_index().state, [&](const InputRecord& record) {
    const bool is_own = !record.job.empty() && record.job == options.writer.job;
    if (!options.force || is_own) ledger_.add(record);
  });
  writer_.resume_from();
  writer_.auto_commit_with([this] {
    note_position(false);
    return journal_.take_mark();
  });
}

// The writer's threads may be running marks of the journal.
Appender::~Appender() { handle_.abort(); }

void Appender::run(IngestResult& result) {
  result = {.columns = writer_.schema().to_columns(),
            .report = std::move(result.report),
            .ignored = inputs_.ignored};
  try {
    for (Input& input : inputs_.inputs) {
      take(input, result);
      pass_.leave(input);
    }
    if (journal_.is_used()) writer_.finish(std::nullopt);
  } catch (const InvalidArgument&) {
    // The fault is the input's, so the store can still be asked.
    handle_.abort();
    result.report.add_counts(
        journal_.counts(std::max(writer_.committed_samples(), journal_.samples_if_landed())));
    throw;
  } catch (...) {
    handle_.abort();
    result.report.add_counts(journal_.counts(writer_.committed_samples()));
    throw;
  }
  result.report.add_counts(journal_.counts());
}

void Appender::take(Input& input, IngestResult& result) {
  const std::string& job = options_.writer.job;
  const std::string stamp = short_hash(input.version());
  if (const auto rows = ledger_.rows_of_stamp(stamp)) {
    ++result.known_inputs;
    result.known_rows += *rows;
    return;
  }
  const bool by_count = input.is_pipe() && !job.empty();
  const std::string source = short_hash(by_count ? cat("job ", pipes_++, ' ', job) : input.url());
  input_ = &input;
  matcher_.emplace(ledger_, input.name(), InputRecord{.source = source, .job = job}, by_count);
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
  result.known_rows += base ? base->rows : 0;
  if (position_.rows != 0) {
    ++result.inputs;
    note_position(true, whole);
    position_ = {};
  } else if (base) {
    ++result.known_inputs;
    InputRecord again = *base;
    again.stamp = whole;
    if (!whole.empty()) journal_.recognise({.record = std::move(again), .base = base});
  }
}

Pass::Outcome Appender::read(Input& input) {
  const RowGroupSink sink = [this](RowGroup& block) { submit(block); };
  for (;;) {
    try {
      Pass::Outcome outcome = pass_.read(input, sink);
      if (outcome.kind == Pass::Outcome::Kind::kTable) {
        Table(input, options_.input).read(writer_.schema(), !options_.writer.columns.empty(), sink);
      }
      if (outcome.kind != Pass::Outcome::Kind::kGone) matcher_->finish();
      while (const auto task = queue_.pop()) write(**task);
      return outcome;
    } catch (const Matcher::ReadAgain&) {
      // Ignored: no row has been written, and the matcher now knows where the new ones begin.
    }
  }
}

void Appender::submit(RowGroup& block) {
  std::vector<Chain> chains;
  matcher_->admit(block, chains);
  if (matcher_->is_settled()) input_->last_read();
  if (chains.empty()) return;
  while (is_full(queue_.status(), threads_)) write(**queue_.pop());
  if (idle_tasks_.empty()) {
    tasks_.push_back(std::make_unique<Task>(writer_.schema(), options_));
    idle_tasks_.push_back(tasks_.back().get());
  }
  Task* const task = idle_tasks_.back();
  idle_tasks_.pop_back();
  std::swap(task->block, block);
  task->chains = std::move(chains);
  if (runs_inline(task->block, queue_.status())) return write(*task->run());
  queue_.push([task] { return task->run(); }, task->block.text.size());
}

void Appender::write(Task& task) {
  const RowGroup& block = task.block;
  auto fault = task.faults.begin();
  for (std::size_t i = 0; i < block.rows.size(); ++i) {
    if (block.ends_open && i + 1 == block.rows.size()) {
      // Should this line grow, the file still continues from the one before it.
      note_position(true);
      ends_open_ = true;
    }
    if (fault == task.faults.end() || fault->first != i) {
      writer_.write_encoded(task.sample(i));
      journal_.accept();
    } else {
      const BadRow& bad = fault++->second;
      if (!options_.reject || !bad.can_pass(block)) stop_at(bad, *input_, block, block.rows[i]);
      journal_.reject(bad.reason(), bad.to_json(input_->name(), block, block.rows[i]));
    }
    position_ = {position_.rows + 1, task.chains[i]};
  }
  idle_tasks_.push_back(&task);
  pass_.count(block.rows.size());
}

// A complete record stays, because a copy of the file as it is now may turn up later.
void Appender::note_position(bool complete, const std::string& stamp) {
  if (position_.rows == 0) return;
  const auto& base = matcher_->base();
  InputRecord record = matcher_->record((base ? base->rows : 0) + position_.rows, position_.chain);
  if (!complete && noted_ && noted_->rows == record.rows) return;
  record.stamp = stamp;
  if (ends_open_) record.source.clear();
  journal_.advance({.record = record,
                    .base = noted_ ? noted_ : base,
                    .replaces_base = noted_ && !noted_complete_});
  if (complete && (!options_.force || !record.job.empty())) ledger_.add(record);
  noted_ = std::move(record);
  noted_complete_ = complete;
}

}  // namespace mdsio::records
