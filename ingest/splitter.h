// Splits UTF-8 text into rows. Not thread-safe.
#pragma once

#include "base/json_tokenizer.h"
#include "ingest/row_group.h"

namespace mdsio::records {

/// What can follow the last byte that was read.
enum class Ending : std::uint8_t {
  kFinal,    ///< Nothing: a pipe has closed, or a compressed stream is complete.
  kOpen,     ///< The file may still be being written.
  kGrowing,  ///< The file has grown since it was listed.
};

class Splitter {
 public:
  /// `name` is for messages. `line_end` is '\n', or '\r' for a file that has only those.
  Splitter(std::string name, Syntax syntax, char line_end, RowGroupSink sink);

  /// Throws InvalidArgument for a row longer than kMaxRowBytes.
  void write(Bytes text);
  /// Returns a warning if an unfinished last row is left unread, else an empty string.
  /// Throws CorruptData for an array that can no longer be closed.
  std::string finish(Ending ending);

 private:
  void scan_lines();
  void scan_values();
  bool begins_value(Bytes text);
  void add_line(std::size_t end);
  void add_value(std::size_t end);
  void emit();
  std::string finish_line(Ending ending);
  std::string finish_value(Ending ending);

  std::string name_;
  Syntax syntax_;
  char line_end_;
  RowGroupSink sink_;
  RowGroup group_;
  std::string carried_;
  std::size_t start_ = 0;  // Offset of the text that belongs to no row yet.
  std::size_t at_ = 0;     // Offset of the text that is not scanned yet.
  std::uint64_t line_ = 1;

  // For values that may span lines.
  Row value_;
  std::size_t column_ = 0;  // The column of `start_` in its line.
  JsonTokenizer tokens_;
  bool in_array_ = false;
  bool in_value_ = false;
};

}  // namespace mdsio::records
