#include "writer/dataset_writer.h"

#include <algorithm>

#include <mdsio/warning.h>

#include "base/text.h"
#include "base/wait.h"
#include "index/report.h"

namespace mdsio {
namespace {

// Some stores allow only one write a second to the same key.
constexpr std::chrono::seconds kAutoCommitInterval{1};

}  // namespace

void warn_of_dropped_key(std::string_view key) {
  warn(cat("the key ", quote(key), " is not a column, so it is dropped, as any others will be"));
}

DatasetWriter::DatasetWriter(WriterOptions options, AppendTransaction transaction)
    : options_(std::move(options)), transaction_(std::move(transaction)) {
  ShardWriterOptions shard_options = transaction_.shard_options();
  shard_options.on_cut = [this] {
    CommitHook hook = take_hook();
    const std::lock_guard lock(mutex_);
    hooks_.push_back(std::move(hook));
  };
  shard_options.on_stored = [this](const ShardEntry& shard) {
    ++progress_.shards;
    progress_.samples += shard.samples;
    progress_.bytes += shard.file().bytes;
    if (options_.on_progress) options_.on_progress(progress_);
  };
  shard_writer_.emplace(transaction_.store(), std::move(shard_options));
}

std::uint64_t DatasetWriter::resume_from() {
  may_write_ = true;
  return opened_job_.samples;
}

std::optional<std::string> DatasetWriter::cursor() {
  may_write_ = true;
  return cursor_;
}

void DatasetWriter::auto_commit_with(std::function<CommitHook()> make_hook) {
  make_hook_ = std::move(make_hook);
  auto_commit_ = true;
}

void DatasetWriter::write(std::span<const Field> fields) {
  if (evolves()) return write_growing(fields);
  for (std::size_t i = 0; i < schema_.size(); ++i) {
    const std::string& name = schema_[i].name;
    const auto field = std::ranges::find(fields, name, &Field::name);
    if (field == fields.end()) {
      rethrow_for_sample(InvalidValue(cat("column ", quote(name), " is missing"), name));
    }
    values_[i] = field->value;
  }
  if (fields.size() != schema_.size()) check_extra(fields);
  write_row(values_);
}

void DatasetWriter::write_row(std::span<const Value> values) {
  if (!running_.load(std::memory_order_relaxed)) check_may_write();
  try {
    append(encoder_.encode(values));
  } catch (const InvalidValue& error) {
    rethrow_for_sample(error);
  }
}

// Sets `values_` to the row of `fields`. False if they need other columns than `schema`.
bool DatasetWriter::arrange(const Schema& schema, std::span<const Field> fields) {
  values_.assign(schema.size(), Value());
  adapted_.resize(schema.size());
  std::size_t found = 0;
  bool fits = schema.size() != 0;
  for (std::size_t i = 0; i < schema.size(); ++i) {
    const auto field = std::ranges::find(fields, schema[i].name, &Field::name);
    if (field != fields.end()) {
      values_[i] = growth_.adapt(schema[i], field->value, adapted_[i]);
      ++found;
    }
    fits = fits && is_wide_enough(schema[i].encoding, values_[i]);
  }
  return fits && found == fields.size();
}

void DatasetWriter::write_growing(std::span<const Field> fields) {
  try {
    if (!arrange(schema_, fields)) {
      std::vector<ColumnGrowth::Item> items;
      for (const auto& [name, value] : fields) {
        items.push_back({std::string(name), value, infer_encoding(value)});
      }
      const Schema wider = growth_.widened(schema_, items);
      arrange(wider, fields);
      grow(wider, values_);
    }
  } catch (const InvalidValue& error) {
    rethrow_for_sample(error);
  }
  write_row(values_);
}

void DatasetWriter::write_growing_row(std::span<const Value> values) {
  if (values.size() != schema_.size()) return write_row(values);  // Which refuses them.
  std::vector<Field> fields;
  for (const Value& value : values) fields.push_back({schema_[fields.size()].name, value});
  write(fields);
}

void DatasetWriter::write_encoded(Bytes sample) {
  if (!running_.load(std::memory_order_relaxed)) check_may_write();
  append({&sample, 1});
}

void DatasetWriter::count(std::string_view counter, std::uint64_t amount) {
  if (!running_.load(std::memory_order_relaxed)) check_may_write();
  if (counter.empty() || find_invalid_utf8(counter) != std::string::npos) {
    throw InvalidArgument(cat("a counter's name must be UTF-8 text, not ", quote(counter)));
  }
  add_count(counted_.counters, std::string(counter), amount);
}

void DatasetWriter::drop_field(std::string_view name) {
  if (evolves()) {
    throw InvalidArgument(cat(store().url(), ": the key ", quote(name), " is not a column, and ",
                              "write_batch() adds none. Name it in `columns`, or use write()"));
  }
  if (!std::exchange(warned_of_extra_, true)) warn_of_dropped_key(name);
}

void DatasetWriter::rethrow_for_sample(const InvalidValue& error) const {
  throw InvalidValue(
      cat(store().url(), ": sample ", opened_job_.samples + samples_, ": ", error.what()),
      error.column());
}

void DatasetWriter::fail(std::exception_ptr error) {
  const std::lock_guard lock(mutex_);
  if (!error_) error_ = std::move(error);
  running_ = false;
}

// Runs `work`. Any error but a refused value fails the writer for good.
template <class Work>
void DatasetWriter::fail_on_error(Work work) {
  try {
    work();
  } catch (const InvalidValue&) {
    throw;
  } catch (...) {
    fail(std::current_exception());
    throw;
  }
}

void DatasetWriter::grow(const Schema& wider, std::span<const Value> next) {
  check_may_write();
  if (wider.size() == 0) throw InvalidValue("it has no key, and there is no column yet", "");
  if (wider == schema_) return;
  SampleEncoder encoder(wider);
  encoder.encode(next);
  blocking([&] {
    fail_on_error([&] {
      {
        const auto lock = lock_transaction();
        transaction_.set_columns(wider);
      }
      shard_writer_->cut_and_use(transaction_.shard_options().config);
    });
  });
  schema_ = wider;
  encoder_ = std::move(encoder);
}

void DatasetWriter::commit(const std::optional<std::string>& cursor) {
  check_open();
  check_cursor(cursor);
  blocking([&] {
    fail_on_error([&] {
      shard_writer_->cut();
      const auto lock = lock_transaction();
      check_open();
      publish(shard_writer_->take_all(), true, cursor);
      running_ = false;
    });
  });
  samples_at_last_commit_ = samples_;
  if (cursor) cursor_ = cursor;
}

void DatasetWriter::finish(const std::optional<std::string>& cursor) {
  if (finished_) return;
  commit(cursor);
  finished_ = true;
  abort();  // Nothing is left to remove, so this only closes.
}

void DatasetWriter::abort() {
  running_ = false;
  blocking([&] {
    if (committer_) committer_->stop();
    shard_writer_.reset();
  });
}

void DatasetWriter::check_open() {
  if (const std::lock_guard lock(mutex_); error_) std::rethrow_exception(error_);
  if (!shard_writer_) {
    throw InvalidArgument(
        cat(store().url(), ": the writer is ", finished_ ? "finished" : "aborted"));
  }
}

void DatasetWriter::check_may_write() {
  check_open();
  if (!may_write_) {
    throw InvalidArgument(cat(store().url(), ": the job ", quote(options_.job), " has stored ",
                              opened_job_.samples,
                              " samples. Ask resume_from or cursor, and skip what is stored"));
  }
}

void DatasetWriter::check_extra(std::span<const Field> fields) {
  for (auto field = fields.begin(); field != fields.end(); ++field) {
    const std::string name(field->name);
    if (schema_.find(name)) {
      if (std::ranges::count(fields.begin(), field, name, &Field::name) == 0) continue;
      rethrow_for_sample(InvalidValue(cat("column ", quote(name), " is given twice"), name));
    }
    drop_field(name);
  }
}

void DatasetWriter::check_cursor(const std::optional<std::string>& cursor) const {
  if (cursor && (options_.job.empty() || options_.auto_commit)) {
    throw InvalidArgument(
        "a cursor needs a job with auto_commit off, so that every commit has one");
  }
  if (cursor && find_invalid_utf8(*cursor) != std::string::npos) {
    throw InvalidArgument(cat("the cursor ", quote(*cursor), " is not UTF-8"));
  }
  if (!cursor && cursor_ && samples_ != samples_at_last_commit_) {
    warn(cat("samples are committed without a cursor, so a rerun of the job ", quote(options_.job),
             " from its cursor would write them again"));
  }
}

void DatasetWriter::append(std::span<const Bytes> parts) {
  fail_on_error([&] {
    if (!running_.load(std::memory_order_relaxed)) blocking([&] { begin(parts); });
    shard_writer_->append(parts);
  });
  ++samples_;
}

CommitHook DatasetWriter::take_hook() {
  CommitHook hook = make_hook_ ? make_hook_() : nullptr;
  if (counted_.counters.empty()) return hook;
  return [hook, counted = std::exchange(counted_, {})](IndexEdit& edit) {
    if (hook) hook(edit);
    edit.index.state.report.add_counts(counted);
  };
}

// Polls, so that the wait can be interrupted.
std::unique_lock<std::mutex> DatasetWriter::lock_transaction() {
  std::unique_lock lock(transaction_mutex_, std::defer_lock);
  while (!lock.try_lock()) sleep_interruptibly(std::chrono::milliseconds(1));
  return lock;
}

// Runs before the first sample, and before the first one after each commit().
void DatasetWriter::begin(std::span<const Bytes> parts) {
  std::uint64_t size = 0;
  for (const Bytes part : parts) size += part.size();
  const auto lock = lock_transaction();
  check_open();
  transaction_.begin(*shard_writer_, options_.tail == Tail::kFill, size);
  if (auto_commit_ && !committer_) committer_.emplace(1).post([this] { auto_commit_loop(); });
  running_ = true;
}

// The caller holds the transaction's lock. `all` means that `shards` hold every unpublished sample.
void DatasetWriter::publish(std::vector<ShardEntry> shards, bool all,
                            const std::optional<std::string>& cursor) {
  std::vector<CommitHook> hooks;
  {
    const std::lock_guard lock(mutex_);
    const auto end = hooks_.begin() + static_cast<std::ptrdiff_t>(shards.size());
    std::move(hooks_.begin(), end, std::back_inserter(hooks));
    hooks_.erase(hooks_.begin(), end);
  }
  if (all) hooks.push_back(take_hook());
  std::erase(hooks, nullptr);
  committed_samples_ += transaction_.publish(std::move(shards), hooks, cursor);
}

void DatasetWriter::auto_commit_loop() {
  try {
    for (;; sleep_interruptibly(kAutoCommitInterval)) {
      shard_writer_->wait_for_stored();
      // An error is recorded before the lock is released. Otherwise another commit could publish
      // later shards without these.
      const auto lock = lock_transaction();
      fail_on_error([&] {
        check_open();
        auto shards = shard_writer_->take_stored();
        if (!shards.empty()) publish(std::move(shards), false, std::nullopt);
      });
    }
  } catch (const std::exception&) {
    // Ignored: the writer is closing, or its next call throws the error.
  }
}

}  // namespace mdsio
