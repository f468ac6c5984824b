// How a CSV file is written, and how to split its records.
#pragma once

#include <deque>

#include <mdsio/ingest.h>

namespace mdsio::records {

struct CsvDialect {
  char separator = ',';
  CsvOptions::Quoting quoting = CsvOptions::Quoting::kDouble;
  bool skips_spaces = false;  ///< Those after a separator.
  bool has_crlf = false;      ///< A CR LF within quotes is then the file's own line end.
};

/// One record. Its cells are valid until it is read into again, and while its text lives.
struct CsvRecord {
  enum class State { kWhole, kWithoutLineEnd, kInQuotes, kStrayQuote };

  /// Reads the record at the start of `text`.
  void read(Bytes text, const CsvDialect& dialect);
  bool is_blank() const;

  State state = State::kWhole;
  std::vector<Bytes> cells;
  Bytes raw;             ///< Without its line end.
  std::size_t size = 0;  ///< With it.
  std::uint64_t line_ends = 0;

 private:
  Bytes read_quoted(Bytes text, std::size_t& at, const CsvDialect& dialect);

  std::deque<std::string> unescaped_;
};

struct CsvLayout {
  CsvDialect dialect;
  std::vector<std::string> names;  ///< Empty where the header has none.
  std::size_t data_offset = 0;     ///< Where the first row is, and its line.
  std::uint64_t data_line = 1;
  std::string title;  ///< The first of the lines above the header, if any.
};

/// From the first bytes of a file, which are all of it if `is_whole`. Throws InvalidArgument,
/// without the file's name, if that is ambiguous.
CsvLayout find_csv_layout(Bytes start, bool is_whole, const CsvOptions& options,
                          char likely_separator);

}  // namespace mdsio::records
