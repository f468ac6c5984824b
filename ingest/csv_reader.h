// Turns CSV in UTF-8 into rows of fields. Not thread-safe.
#pragma once

#include "ingest/csv_dialect.h"
#include "ingest/splitter.h"

namespace mdsio::records {

class CsvReader {
 public:
  /// `name` is for messages. `notes` gets a warning for each kind of line that is left out.
  CsvReader(std::string name, CsvLayout layout, RowGroupSink sink, std::vector<std::string>& notes);

  /// Takes the text from its first byte. Throws InvalidArgument for a row longer than kMaxRowBytes.
  void write(Bytes text);
  /// See Splitter::finish().
  std::string finish(Ending ending);

 private:
  void add_whole_records();
  void add(bool ends_open = false);
  void add_cells(std::uint64_t line, bool ends_open);
  std::string problem() const;
  bool is_header() const;

  std::string name_;
  CsvLayout layout_;
  RowGroupBuilder rows_;
  std::vector<std::string>& notes_;
  std::size_t to_skip_;
  std::uint64_t line_;
  std::string pending_;
  std::size_t try_at_ = 0;  // The size of `pending_` at which it is worth reading again.
  CsvRecord record_;
  // Lines of separators alone. They are rows unless a spreadsheet has left them below its table.
  std::uint64_t empty_rows_ = 0, first_empty_line_ = 0;
  std::uint64_t repeated_headers_ = 0;
  bool has_unnamed_ = false;
};

}  // namespace mdsio::records
