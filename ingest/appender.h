// One attempt to append the new rows of some inputs, through one writer. Not thread-safe.
#pragma once

#include "ingest/matcher.h"
#include "ingest/pass.h"
#include "ingest/pending_commit.h"
#include "writer/dataset_writer.h"

namespace mdsio::records {

class Appender {
 public:
  /// `options` are the user's. `settings` are for the writer, and have all columns resolved.
  Appender(const Location& dataset, const WriterOptions& settings, Inputs& inputs,
           const IngestOptions& options);
  Appender(const Appender&) = delete;
  Appender& operator=(const Appender&) = delete;
  ~Appender();

  /// Replaces `result`, except for its report, to which it adds what was committed, even if it
  /// throws.
  void run(IngestResult& result);

 private:
  struct Task;

  // How far the rows of the current input have been written or rejected.
  struct Position {
    std::uint64_t rows = 0;
    Chain chain{};
  };

  void take(Input& input, IngestResult& result);
  Pass::Outcome read(Input& input);
  void submit(RowGroup& group);
  void write(Task& task);
  void note_position(bool complete, const std::string& stamp = {});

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

  std::vector<std::unique_ptr<Task>> tasks_;
  std::vector<Task*> idle_tasks_;  // Reused, with their buffers.
  std::size_t threads_ = parse_threads();
  OrderedQueue<Task*> queue_{threads_};
};

}  // namespace mdsio::records
