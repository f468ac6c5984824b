#include "ingest/csv_dialect.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/text.h"
#include "format/number.h"
#include "store/http/url.h"

namespace mdsio::records {
namespace {

using Quoting = CsvOptions::Quoting;
using State = CsvRecord::State;

constexpr std::size_t kMaxTitleRecords = 10, kSampledRecords = 200;

bool is_line_end(char c) { return c == '\n' || c == '\r'; }

struct Line {
  std::vector<std::string> cells;
  std::size_t filled = 0;  // Cells that are not empty.
  bool is_valid = false;
  std::uint64_t number = 0;
  std::string raw;
  std::size_t end = 0;  // The offset of the next line, and its number.
  std::uint64_t next_number = 0;
};

// One way to read the file, and how well it works.
struct Reading {
  CsvDialect dialect;
  std::vector<Line> lines;
  std::size_t header = 0;
  std::size_t width = 0;
  std::ptrdiff_t score = 0;  // The lines that have the header's width, less those that do not.
};

std::vector<Line> read_lines(Bytes start, std::size_t at, bool is_whole, const CsvDialect& dialect,
                             std::uint64_t first_wanted) {
  std::vector<Line> lines;
  CsvRecord record;
  for (std::uint64_t number = 1 + std::count(start.begin(), start.begin() + at, '\n');
       at < start.size() && lines.size() < kSampledRecords; number += record.line_ends) {
    record.read(start.substr(at), dialect);
    at += record.size;
    if (at == start.size() && !is_whole) break;
    if (record.is_blank() || number < first_wanted) continue;
    Line& line = lines.emplace_back(Line{.is_valid = record.state <= State::kWithoutLineEnd,
                                         .number = number,
                                         .raw = std::string(record.raw),
                                         .end = at,
                                         .next_number = number + record.line_ends});
    for (const Bytes cell : record.cells) {
      if (!line.cells.emplace_back(net::trim(cell)).empty()) ++line.filled;
    }
  }
  return lines;
}

std::size_t commonest_width(const std::vector<Line>& lines) {
  std::map<std::size_t, std::size_t> counts;
  for (const Line& line : lines) counts[line.cells.size()] += line.is_valid ? 1 : 0;
  std::size_t best = 0;
  for (const auto& [width, count] : counts) {
    if (best == 0 || count >= counts.at(best)) best = width;
  }
  return best;
}

// A title has fewer cells than the table, or a spreadsheet has padded it with empty ones.
std::size_t find_header(const std::vector<Line>& lines) {
  const std::size_t width = commonest_width(lines);
  for (std::size_t i = 0; i < std::min(lines.size(), kMaxTitleRecords + 1); ++i) {
    const Line& line = lines[i];
    // pandas leaves the name of its index empty.
    const bool is_padded =
        line.filled * 2 <= width && !(width == 2 && line.filled == 1 && line.cells[0].empty());
    if (line.cells.size() >= width && (width == 1 || !is_padded)) return i;
    if (i == 0 && line.filled > 1 && line.cells.size() + 1 >= width && width > 3) return 0;
  }
  return 0;
}

Reading try_reading(Bytes start, std::size_t at, bool is_whole, const CsvOptions& options,
                    CsvDialect dialect) {
  Reading reading{dialect,
                  read_lines(start, at, is_whole, dialect, options.header_line.value_or(0))};
  const std::vector<Line>& lines = reading.lines;
  if (lines.empty()) return reading;
  if (!options.header_line && options.names.empty()) reading.header = find_header(lines);
  reading.width = options.names.empty() ? lines[reading.header].cells.size() : options.names.size();
  for (std::size_t i = reading.header; i < lines.size(); ++i) {
    reading.score += lines[i].is_valid && lines[i].cells.size() == reading.width ? 1 : -1;
  }
  return reading;
}

// For each separator, quotes are the usual ones unless another kind reads more lines.
Reading best_for(char separator, Bytes start, std::size_t at, bool is_whole,
                 const CsvOptions& options) {
  const std::size_t line_feed = start.find('\n');
  CsvDialect dialect{separator, options.quoting.value_or(Quoting::kDouble), false,
                     line_feed != Bytes::npos && line_feed > 0 && start[line_feed - 1] == '\r'};
  Reading best = try_reading(start, at, is_whole, options, dialect);
  if (!best.lines.empty() && best.width > 1 && separator != ' ') {
    const std::string& header = best.lines[best.header].raw;
    std::size_t spaced = 0;
    for (std::size_t i = 0; i + 1 < header.size(); ++i)
      spaced += header[i] == separator && header[i + 1] == ' ' ? 1 : 0;
    dialect.skips_spaces = spaced + 1 >= best.width && options.names.empty();
    if (dialect.skips_spaces) best = try_reading(start, at, is_whole, options, dialect);
  }
  for (const Quoting quoting : {Quoting::kBackslash, Quoting::kNone}) {
    if (options.quoting || (quoting == Quoting::kNone && separator != '\t')) break;
    dialect.quoting = quoting;
    Reading other = try_reading(start, at, is_whole, options, dialect);
    if (other.score > best.score && std::cmp_equal(other.score, other.lines.size() - other.header))
      best = std::move(other);
  }
  return best;
}

Reading choose_reading(Bytes start, bool is_whole, const CsvOptions& options, char likely) {
  std::size_t at = bom_size(start);
  std::optional<char> given = options.separator;
  // Excel's way to name the separator.
  if (start.substr(at).starts_with("sep=") && start.size() > at + 5 && is_line_end(start[at + 5])) {
    given = given.value_or(start[at + 4]);
    at += 5;
  }
  Reading best = best_for(given.value_or(likely), start, at, is_whole, options);
  if (given) return best;
  const auto rank = [](const Reading& reading) {
    const bool is_table = reading.width > 1 && (reading.header == 0 || reading.score > 1);
    return std::pair(is_table, is_table ? reading.score : 0);
  };
  std::optional<char> rival;
  for (const char separator : {',', '\t', ';', '|'}) {
    if (separator == likely) continue;
    Reading other = best_for(separator, start, at, is_whole, options);
    if (rank(other) > rank(best)) {
      best = std::move(other);
      rival.reset();
    } else if (rank(other) == rank(best) && rank(best).first && best.dialect.separator != '\t') {
      rival = separator;
    }
  }
  if (rival) {
    throw InvalidArgument(cat("its separator may be ", quote({&best.dialect.separator, 1}), " or ",
                              quote({&*rival, 1}), ". Say which with --separator"));
  }
  return best;
}

void check_header(const Line& header, bool is_given) {
  const auto refuse = [&](std::string_view cause) {
    throw InvalidArgument(cat("its header, line ", header.number, ", ", cause));
  };
  if (!header.is_valid)
    refuse("has a quote that is out of place. If it is not the header, give --header-line");
  if (find_invalid_utf8(header.raw) != std::string::npos) {
    refuse(
        "is not UTF-8. If the file has another encoding, convert it, as with iconv -f windows-1252 "
        "-t utf-8");
  }
  std::set<std::string_view> names;
  for (const std::string& name : header.cells) {
    if (!is_given && parse_exactly<double>(name) && name.find_first_of("0123456789") != name.npos) {
      refuse(cat("holds the number ", name,
                 ", so it may be a row. If the file has no header, name its columns with ",
                 "--names; if this is the header, say so with --header-line ", header.number));
    }
    if (!name.empty() && !names.insert(name).second) refuse(cat("has ", quote(name), " twice"));
  }
}

}  // namespace

Bytes CsvRecord::read_quoted(Bytes text, std::size_t& at, const CsvDialect& dialect) {
  const bool has_backslashes = dialect.quoting == Quoting::kBackslash;
  std::string* cell = nullptr;
  std::size_t begin = ++at;
  const auto drop_byte = [&] {
    if (cell == nullptr) cell = &unescaped_.emplace_back();
    cell->append(text.substr(begin, at - begin));
    begin = ++at;
  };
  for (; at < text.size(); ++at) {
    const char c = text[at], next = at + 1 < text.size() ? text[at + 1] : '\0';
    if (c == '\n' || (c == '\r' && next != '\n')) ++line_ends;
    if (c == '\r' && next == '\n' && dialect.has_crlf) {
      drop_byte();
      ++line_ends;
    } else if (has_backslashes ? c == '\\' && (next == '"' || next == '\\')
                               : c == '"' && next == '"') {
      drop_byte();
    } else if (c == '"') {
      const Bytes rest = text.substr(begin, at++ - begin);
      return cell == nullptr ? rest : Bytes(cell->append(rest));
    }
  }
  state = State::kInQuotes;
  return {};
}

void CsvRecord::read(Bytes text, const CsvDialect& dialect) {
  state = State::kWhole;
  cells.clear();
  if (!unescaped_.empty()) unescaped_.clear();
  line_ends = 0;
  std::size_t at = 0;
  const auto skip_spaces = [&] {
    while (at < text.size() && text[at] == ' ' && dialect.separator != ' ') ++at;
  };
  const auto skip_cell = [&] {
    while (at < text.size() && text[at] != dialect.separator && !is_line_end(text[at])) ++at;
  };
  for (;; ++at) {
    if (dialect.skips_spaces) skip_spaces();
    const std::size_t begin = at;
    if (at < text.size() && text[at] == '"' && dialect.quoting != Quoting::kNone) {
      cells.push_back(read_quoted(text, at, dialect));
      skip_spaces();
      const std::size_t closed = at;
      skip_cell();
      if (at != closed) state = State::kStrayQuote;
    } else {
      skip_cell();
      cells.push_back(text.substr(begin, at - begin));
    }
    if (at == text.size() || is_line_end(text[at])) break;
  }
  raw = text.substr(0, at);
  if (at == text.size() && state == State::kWhole) state = State::kWithoutLineEnd;
  size = at + (text.substr(at).starts_with("\r\n") ? 2 : at < text.size() ? 1 : 0);
  if (size > at) ++line_ends;
}

// DOS ends a file with 0x1A.
bool CsvRecord::is_blank() const { return cells.size() == 1 && net::trim(raw, " \t\x1A").empty(); }

CsvLayout find_csv_layout(Bytes start, bool is_whole, const CsvOptions& options,
                          char likely_separator) {
  const Reading reading = choose_reading(start, is_whole, options, likely_separator);
  CsvLayout layout{reading.dialect, options.names, bom_size(start)};
  if (!options.names.empty()) return layout;
  if (reading.lines.empty()) {
    if (!is_whole) throw InvalidArgument("its header does not end within the first 64 KiB");
    layout.data_offset = start.size();
    return layout;
  }
  const Line& header = reading.lines[reading.header];
  check_header(header, options.header_line.has_value());
  if (reading.header > 0) layout.title = reading.lines.front().raw;
  layout.names = header.cells;
  layout.data_offset = header.end;
  layout.data_line = header.next_number;
  return layout;
}

}  // namespace mdsio::records
