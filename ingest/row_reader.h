// Turns an input's stored bytes into row groups: decompresses, converts to UTF-8, and splits.
// Not thread-safe.
#pragma once

#include <memory>
#include <optional>

#include <mdsio/ingest.h>

#include "format/codec.h"
#include "ingest/csv_reader.h"

namespace mdsio::records {

/// Thrown by whoever takes the rows, to stop the reading of an input.
struct Enough : std::exception {};

/// Thrown before any row, for a Parquet or Arrow file.
class IsTable : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

/// Thrown before any row, for a tar.
class IsArchive : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

/// Thrown before any row, for an unsupported format.
class NotRecords : public InvalidArgument {
 public:
  NotRecords(const std::string& name, std::string cause)
      : InvalidArgument(name + ": " + cause), cause_(std::move(cause)) {}
  const std::string& cause() const { return cause_; }

 private:
  std::string cause_;
};

class RowReader {
 public:
  /// `name` hints at the format and appears in messages. Without `allow_text`, plain text throws
  /// NotRecords.
  RowReader(std::string name, InputFormat format, bool allow_text, RowGroupSink sink,
            CsvOptions csv = {});
  RowReader(const RowReader&) = delete;
  RowReader& operator=(const RowReader&) = delete;

  /// Throws IsTable, IsArchive, NotRecords, CorruptData for damaged compression, and whatever the
  /// sink throws.
  void write(Bytes bytes) { stored_.write(bytes); }
  /// See Splitter::finish().
  std::string finish(Ending ending);
  /// Warnings about lines that are not rows.
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  // Buffers the first bytes until there are enough to choose the next stage.
  class Stage {
   public:
    Stage(std::size_t enough, std::function<ByteSink(Bytes)> choose)
        : enough_(enough), choose_(std::move(choose)) {}
    void write(Bytes bytes);
    void flush();

   private:
    std::size_t enough_;
    std::function<ByteSink(Bytes)> choose_;
    std::string held_;
    ByteSink next_;
  };

  ByteSink choose_codec(Bytes start);
  ByteSink choose_encoding(Bytes start);
  ByteSink choose_layout(Bytes start);
  void decompress(const std::function<void()>& step);

  std::string name_;
  InputFormat format_;
  bool allow_text_;
  RowGroupSink sink_;
  CsvOptions csv_options_;
  std::vector<std::string> notes_;
  Stage stored_;
  std::unique_ptr<Transcoder> decompressor_;
  bool past_decompressor_ = false;
  Stage plain_;
  std::unique_ptr<Transcoder> converter_;
  Stage text_;
  std::optional<Splitter> splitter_;
  std::optional<CsvReader> csv_;
};

}  // namespace mdsio::records
