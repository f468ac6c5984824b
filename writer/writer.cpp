#include <algorithm>
#include <atomic>
#include <deque>

#include <mdsio/warning.h>
#include <mdsio/writer.h>

#include "base/executor.h"
#include "base/text.h"
#include "base/wait.h"
#include "format/encode.h"
#include "index/report.h"
#include "writer/append_transaction.h"
#include "writer/internals.h"
#include "writer/shard_writer.h"

namespace mdsio {
namespace {

// Some stores take one write a second to a name.
constexpr std::chrono::seconds kAutoCommitInterval{1};

}  // namespace

class Writer::Impl {
 public:
  Impl(WriterOptions options, AppendTransaction publisher)
      : options_(std::move(options)),
        transaction_(std::move(publisher)),
        schema_(transaction_.staging().config->schema),
        encoder_(schema_),
        values_(schema_.size()),
        opened_job_(transaction_.job()),
        may_write_(opened_job_.samples == 0),
        auto_commit_(!options_.job.empty() && options_.auto_commit) {
    ShardWriterOptions staging = transaction_.staging();
    staging.on_cut = [this] { on_cut(); };
    staging.on_stored = [this](const ShardEntry& shard) { on_stored(shard); };
    shard_writer_.emplace(transaction_.store(), std::move(staging));
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() { close(); }

  void write(std::span<const Field> fields) {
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

  void write_row(std::span<const Value> values) {
    if (!running_.load(std::memory_order_relaxed)) check_may_write();
    try {
      append(encoder_.encode(values));
    } catch (const InvalidValue& error) {
      rethrow_for_sample(error);
    }
  }

  void count(std::string_view counter, std::uint64_t amount) {
    if (!running_.load(std::memory_order_relaxed)) check_may_write();
    if (counter.empty() || find_invalid_utf8(counter) != std::string::npos) {
      throw InvalidArgument(cat("a counter's name must be UTF-8 text, not ", quote(counter)));
    }
    add_count(counted_.counters, std::string(counter), amount);
  }

  const Job& ask() {
    may_write_ = true;
    return opened_job_;
  }

  std::optional<std::string> cursor() {
    may_write_ = true;
    return cursor_;
  }

  void commit(const std::optional<std::string>& cursor, bool last) {
    if (last && finished_) return;
    check_open();
    check_cursor(cursor);
    blocking([&] {
      guarded([&] {
        shard_writer_->cut();
        const auto lock = lock_publisher();
        check_open();
        publish(shard_writer_->take_all(), true, cursor);
        running_ = false;
      });
    });
    uncommitted_from_ = samples_;
    if (cursor) cursor_ = cursor;
    finished_ = last;
    if (last) close();
  }

  void close() {
    running_ = false;
    blocking([&] {
      if (committer_) committer_->stop();
      shard_writer_.reset();
    });
  }

  [[noreturn]] void rethrow_for_sample(const InvalidValue& error) const {
    throw InvalidValue(cat(transaction_.store()->url(), ": sample ", opened_job_.samples + samples_,
                           ": ", error.what()),
                       error.column());
  }

 private:
  friend class Writer;
  friend class WriterInternals;

  void check_open() {
    if (const std::lock_guard lock(mutex_); failure_) std::rethrow_exception(failure_);
    if (!shard_writer_) {
      throw InvalidArgument(
          cat(transaction_.store()->url(), ": the writer is ", finished_ ? "finished" : "aborted"));
    }
  }

  void check_may_write() {
    check_open();
    if (!may_write_) {
      throw InvalidArgument(cat(transaction_.store()->url(), ": the job ", quote(options_.job),
                                " has stored ", opened_job_.samples,
                                " samples. Ask resume_from or cursor, and skip what is stored"));
    }
  }

  void check_extra(std::span<const Field> fields) {
    for (auto field = fields.begin(); field != fields.end(); ++field) {
      const std::string name(field->name);
      if (schema_.find(name)) {
        if (std::ranges::count(fields.begin(), field, name, &Field::name) == 0) continue;
        rethrow_for_sample(InvalidValue(cat("column ", quote(name), " is given twice"), name));
      }
      if (!std::exchange(warned_of_extra_, true)) warn_of_dropped_key(name);
    }
  }

  void check_cursor(const std::optional<std::string>& cursor) const {
    if (cursor && (options_.job.empty() || options_.auto_commit)) {
      throw InvalidArgument(
          "a cursor needs a job with auto_commit off, so that every commit has one");
    }
    if (cursor && find_invalid_utf8(*cursor) != std::string::npos) {
      throw InvalidArgument(cat("the cursor ", quote(*cursor), " is not UTF-8"));
    }
    if (!cursor && cursor_ && samples_ != uncommitted_from_) {
      warn(cat("samples are committed without a cursor, so a rerun of the job ",
               quote(options_.job), " from its cursor would write them again"));
    }
  }

  void fail(std::exception_ptr fault) {
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = std::move(fault);
    running_ = false;
  }

  // Makes any fault of `work` but a refused value stick.
  template <class Work>
  void guarded(Work work) {
    try {
      work();
    } catch (const InvalidValue&) {
      throw;
    } catch (...) {
      fail(std::current_exception());
      throw;
    }
  }

  void append(std::span<const Bytes> parts) {
    guarded([&] {
      if (!running_.load(std::memory_order_relaxed)) blocking([&] { begin(parts); });
      shard_writer_->append(parts);
    });
    ++samples_;
  }

  CommitHook take_mark() {
    CommitHook mark = marker_ ? marker_() : nullptr;
    if (counted_.counters.empty()) return mark;
    return [mark, counted = std::exchange(counted_, {})](IndexEdit& edit) {
      if (mark) mark(edit);
      edit.index.state.report.add_counts(counted);
    };
  }

  std::unique_lock<std::mutex> lock_publisher() {
    std::unique_lock lock(publisher_mutex_, std::defer_lock);
    while (!lock.try_lock()) sleep_interruptibly(std::chrono::milliseconds(1));
    return lock;
  }

  // Before the first sample, and the first after each commit().
  void begin(std::span<const Bytes> parts) {
    std::uint64_t size = 0;
    for (const Bytes part : parts) size += part.size();
    const auto lock = lock_publisher();
    check_open();
    transaction_.begin(*shard_writer_, options_.tail == Tail::kFill, size);
    if (auto_commit_ && !committer_)
      committer_.emplace(1).post([this] { commit_as_shards_land(); });
    running_ = true;
  }

  void on_cut() {
    CommitHook mark = take_mark();
    const std::lock_guard lock(mutex_);
    marks_.push_back(std::move(mark));
  }

  void on_stored(const ShardEntry& shard) {
    ++progress_.shards;
    progress_.samples += shard.samples;
    progress_.bytes += shard.file().bytes;
    if (options_.on_progress) options_.on_progress(progress_);
    const std::lock_guard lock(mutex_);
    has_stored_ = true;
    stored_.notify_all();
  }

  // The caller holds the publisher. `all` says that no sample of the writer is left out.
  void publish(std::vector<ShardEntry> shards, bool all, const std::optional<std::string>& cursor) {
    std::vector<CommitHook> marks;
    {
      const std::lock_guard lock(mutex_);
      const auto end = marks_.begin() + static_cast<std::ptrdiff_t>(shards.size());
      std::move(marks_.begin(), end, std::back_inserter(marks));
      marks_.erase(marks_.begin(), end);
    }
    if (all) marks.push_back(take_mark());
    std::erase(marks, nullptr);
    committed_ += transaction_.publish(std::move(shards), marks, cursor);
  }

  void commit_as_shards_land() {
    try {
      for (;; sleep_interruptibly(kAutoCommitInterval)) {
        {
          std::unique_lock lock(mutex_);
          wait_interruptibly(stored_, lock, [&] { return has_stored_; });
          has_stored_ = false;
        }
        // The fault is noted before the publisher is let go, so that no later shard follows a gap.
        const auto lock = lock_publisher();
        guarded([&] {
          check_open();
          auto shards = shard_writer_->take_stored();
          if (!shards.empty()) publish(std::move(shards), false, std::nullopt);
        });
      }
    } catch (const std::exception&) {
      // Ignored: the writer is closing, or its next call throws the fault.
    }
  }

  WriterOptions options_;
  std::mutex publisher_mutex_;
  AppendTransaction transaction_;
  const Schema& schema_;
  SampleEncoder encoder_;
  std::vector<Value> values_;
  Buffer batch_memory_;
  const Job opened_job_;
  std::optional<std::string> cursor_ = opened_job_.cursor;
  ForkGuard fork_guard_;
  std::function<CommitHook()> marker_;
  Report counted_;  // Since the last mark.
  std::uint64_t samples_ = 0;
  std::uint64_t uncommitted_from_ = 0;
  bool may_write_;
  bool auto_commit_;
  bool warned_of_extra_ = false;
  bool finished_ = false;
  WriterProgress progress_;
  std::atomic<bool> running_ = false;  // Whether a sample can go straight to the shard_writer.
  std::atomic<std::uint64_t> committed_ = 0;

  std::mutex mutex_;  // For the four below.
  std::condition_variable stored_;
  bool has_stored_ = false;
  std::deque<CommitHook> marks_;  // One for each shard that is cut and not published.
  std::exception_ptr failure_;

  std::optional<ShardWriter> shard_writer_;
  std::optional<TaskGroup> committer_;
};

Writer::Writer(const Location& out, WriterOptions options) {
  AppendTransaction publisher(out, options);
  impl_ = std::make_unique<Impl>(std::move(options), std::move(publisher));
}

Writer::Writer(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Writer::Writer(Writer&&) noexcept = default;

Writer& Writer::operator=(Writer&& other) noexcept {
  const Writer old(std::move(*this));
  impl_ = std::move(other.impl_);
  return *this;
}

Writer::~Writer() {
  if (impl_ && impl_->fork_guard_.is_inherited()) std::ignore = impl_.release();
}

Writer::Impl& Writer::impl() const {
  if (!impl_) throw InvalidArgument("the writer was moved from");
  if (impl_->fork_guard_.is_inherited()) {
    throw InvalidArgument("a writer cannot be used across a fork: open one in each process");
  }
  return *impl_;
}

const Schema& Writer::schema() const { return impl().schema_; }
void Writer::write(std::span<const Field> fields) { impl().write(fields); }
void Writer::write_row(std::span<const Value> values) { impl().write_row(values); }
void Writer::count(std::string_view counter, std::uint64_t amount) {
  impl().count(counter, amount);
}
std::uint64_t Writer::samples() const { return impl().samples_; }
std::uint64_t Writer::resume_from() { return impl().ask().samples; }
std::optional<std::string> Writer::cursor() { return impl().cursor(); }
void Writer::commit(const std::optional<std::string>& cursor) { impl().commit(cursor, false); }
void Writer::finish(const std::optional<std::string>& cursor) { impl().commit(cursor, true); }

void Writer::abort() {
  if (impl_ && !impl_->fork_guard_.is_inherited()) impl_->close();
}

void warn_of_dropped_key(std::string_view key) {
  warn(cat("the key ", quote(key), " is not a column, so it is dropped, as any others will be"));
}

Store& WriterInternals::store() const { return *writer_.impl().transaction_.store(); }
const Index& WriterInternals::opened_index() const { return writer_.impl().transaction_.index(); }
std::uint64_t WriterInternals::committed_samples() const { return writer_.impl().committed_; }

void WriterInternals::write_encoded(Bytes sample) {
  Writer::Impl& impl = writer_.impl();
  if (!impl.running_.load(std::memory_order_relaxed)) impl.check_may_write();
  impl.append({&sample, 1});
}

void WriterInternals::set_marker(std::function<CommitHook()> mark, bool auto_commit) {
  writer_.impl().marker_ = std::move(mark);
  writer_.impl().auto_commit_ = auto_commit;
}

void WriterInternals::rethrow_for_sample(const InvalidValue& error) const {
  writer_.impl().rethrow_for_sample(error);
}

std::uint64_t WriterInternals::check_may_write() const {
  writer_.impl().check_may_write();
  return writer_.impl().opened_job_.samples + writer_.impl().samples_;
}

void WriterInternals::drop_field(std::string_view name) {
  if (!std::exchange(writer_.impl().warned_of_extra_, true)) warn_of_dropped_key(name);
}

Buffer& WriterInternals::batch_memory() { return writer_.impl().batch_memory_; }

void WriterInternals::fail(std::exception_ptr fault) { writer_.impl().fail(std::move(fault)); }

Writer WriterInternals::without_index(const Location& out, WriterOptions options,
                                      std::uint64_t first_number, Handover handover) {
  AppendTransaction publisher(out, options, first_number, std::move(handover));
  return Writer(std::make_unique<Writer::Impl>(std::move(options), std::move(publisher)));
}

}  // namespace mdsio
