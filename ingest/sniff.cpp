#include "ingest/sniff.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>

#include "base/json_text.h"
#include "base/text.h"
#include "ingest/file_names.h"
#include "store/http/url.h"

namespace mdsio::records {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kSniffLines = 20;
constexpr std::size_t kMaxTitleLines = 5;
constexpr std::string_view kSpace = " \t\r\n\x1E";

std::vector<Bytes> first_lines(Bytes text, char line_end) {
  std::vector<Bytes> lines;
  while (!text.empty() && lines.size() < kSniffLines) {
    const Bytes line = net::trim(net::take_until(text, line_end), kSpace);
    if (!line.empty()) lines.push_back(line);
  }
  return lines;
}

// Whether `text` is `bracket`, white space, and then one of `next`.
bool opens(Bytes text, char bracket, std::string_view next) {
  const std::size_t second = text.find_first_not_of(kSpace, 1);
  return text.starts_with(bracket) && second != Bytes::npos && next.find(text[second]) != next.npos;
}

bool looks_like_json(Bytes text, const std::vector<Bytes>& lines) {
  const auto objects = std::ranges::count_if(lines, [](Bytes line) { return line[0] == '{'; });
  return opens(text, '{', "\"}") || opens(text, '[', "{") || net::trim(text, kSpace) == "[]" ||
         static_cast<std::size_t>(objects) * 2 > lines.size();
}

// A header of plain names, and below it lines with as many cells. Prose fails the name test.
bool starts_with_header(std::span<const Bytes> lines) {
  const auto is_name = [](Bytes cell) {
    cell = net::trim(cell, "\"");
    return !cell.empty() && std::isalpha(static_cast<unsigned char>(cell[0])) != 0 &&
           std::ranges::count(cell, ' ') < 3 && cell.find_first_of("!?") == Bytes::npos &&
           !cell.ends_with('.');
  };
  return lines.size() > 1 && std::ranges::any_of(",\t;"sv, [&](char separator) {
           const auto count = std::ranges::count(lines[0], separator);
           for (Bytes header = lines[0]; !header.empty();) {
             if (!is_name(net::take_until(header, separator))) return false;
           }
           const auto full = std::ranges::count_if(
               lines, [&](Bytes line) { return std::ranges::count(line, separator) >= count; });
           return count > 0 && static_cast<std::size_t>(full - 1) * 2 > lines.size() - 1;
         });
}

// A few lines of title may stand above the header.
bool looks_like_csv(std::span<const Bytes> lines) {
  for (std::size_t title = 1; title <= kMaxTitleLines && title + 2 < lines.size(); ++title) {
    if (starts_with_header(lines.subspan(title))) return true;
  }
  return starts_with_header(lines);
}

// An incomplete first line is a bad row of JSON Lines, unless the following lines complete it.
Syntax json_syntax(Bytes text, const std::vector<Bytes>& lines) {
  if (lines.empty()) return Syntax::kJsonLines;
  if (opens(text, '[', "{]") || lines[0] == "[" || lines[0] == "{") return Syntax::kJsonValues;
  const auto in_line = find_json_error(lines[0]);
  if (!in_line || !text.starts_with('{')) return Syntax::kJsonLines;
  if (in_line->offset < lines[0].size()) {
    const bool another_follows = opens(lines[0].substr(in_line->offset), '{', "\"") &&
                                 !find_json_error(lines[0].substr(0, in_line->offset));
    return another_follows ? Syntax::kJsonValues : Syntax::kJsonLines;
  }
  const auto in_all = find_json_error(text);
  const bool completed = !in_all || !find_json_error(text.substr(0, in_all->offset));
  return completed ? Syntax::kJsonValues : Syntax::kJsonLines;
}

// The formats that we know and do not read, each with a way forward. Empty for any other.
std::string refuse_by_signature(Bytes start) {
  constexpr std::pair<std::string_view, std::string_view> kRefusals[] = {
      {"WARC/",
       "this is a WARC or WET file. Extract its documents to JSON Lines first, as with warcio or "
       "datatrove"},
      {"\x93NUMPY",
       "this is a NumPy .npy file. In Python, give np.load(path, mmap_mode=\"r\") to "
       "MDSWriter.write_batch()"},
      {"MMIDIDX\0"sv,
       "this is a Megatron index, whose .bin file has the tokens. In Python, read them with "
       "Megatron's IndexedDataset and give them to an MDSWriter"},
      {"PK\x03\x04",
       "this is a zip archive, or a spreadsheet. Unpack it and name the folder, or save it as CSV"},
      {"\xD0\xCF\x11\xE0", "this is an Office file. Save it as CSV"},
      {"Obj\x01", "this is an Avro file. Convert it to Parquet"},
      {"ORC\0"sv, "this is an ORC file. Convert it to Parquet"},
      {"\x89HDF",
       "this is an HDF5 file. In Python, read it with h5py and give its arrays to "
       "MDSWriter.write_batch()"},
      {"SQLite format 3\0"sv,
       "this is an SQLite database. Pipe a query in: sqlite3 -json FILE QUERY | mds append DATASET "
       "-"},
      {"%PDF-", "this is a PDF file. Extract its text first, or store it whole with --format file"},
      {"version https://git-lfs.",
       "this is only a Git LFS pointer. Fetch the file with `git lfs pull`"}};
  for (const auto& [signature, refusal] : kRefusals) {
    if (start.starts_with(signature)) return std::string(refusal);
  }
  return is_table(start) ? "this is a compressed Parquet or Arrow file. Decompress it first" : "";
}

// For content that is text.
std::string refuse_by_name(std::string_view name, Bytes text) {
  const NamedAs named = named_as(name);
  const std::string opening = net::lower(text.substr(0, 14));
  const bool is_web_page =
      opening == "<!doctype html" || opening.starts_with("<html") || opening.starts_with("<?xml");
  if (named < NamedAs::kTable &&
      !(is_web_page && (named == NamedAs::kJson || named == NamedAs::kCsv)))
    return {};
  return cat("it is named .", suffix_of(name), ", but holds text that begins ",
             quote(text.substr(0, text.find('\n')), 40),
             ". Fetch it again, or say what it is with --format");
}

}  // namespace

bool is_xz(Bytes start) { return start.starts_with("\xFD\x37zXZ"); }

bool is_archive(Bytes start) {
  return start.size() > 262 && start.substr(257, 5) == "ustar" &&
         start.substr(0, 257).find('\0') != Bytes::npos;
}

bool is_table(Bytes start) {
  // Text may also begin with "PAR1", but then no control character follows.
  const bool is_parquet =
      start.starts_with("PAR1") && start.size() > 4 && static_cast<unsigned char>(start[4]) < ' ';
  return is_parquet || start.starts_with("ARROW1\0"sv) || start.starts_with("\xFF\xFF\xFF\xFF");
}

Codec::Kind sniff_codec(Bytes start) {
  const bool is_skippable =
      start.size() > 3 && start[0] >> 4 == 5 && start.substr(1, 3) == "*M\x18";
  if (start.starts_with("\x28\xB5\x2F\xFD") || is_skippable) return Codec::Kind::kZstd;
  if (start.starts_with("\x1F\x8B")) return Codec::Kind::kGzip;
  if (start.starts_with("\x04\x22\x4D\x18")) return Codec::Kind::kLz4;
  const bool is_bzip2 = start.starts_with("BZh") && start.size() >= 10 &&
                        is_one_of(start.substr(4, 6), {"1AY&SY", "\x17rE8P\x90"});
  return is_bzip2 ? Codec::Kind::kBzip2 : Codec::Kind::kNone;
}

Layout sniff_layout(std::string_view name, Bytes start, InputFormat format) {
  Layout layout;
  if (start.find('\n') == Bytes::npos && start.find('\r') < start.size() - 1)
    layout.line_end = '\r';
  const Bytes text =
      start.substr(std::min(start.find_first_not_of(kSpace, bom_size(start)), start.size()));
  const auto lines = first_lines(text, layout.line_end);
  const NamedAs named = named_as(name);
  const bool by_content = format == InputFormat::kAuto;
  if (format == InputFormat::kJson || (by_content && looks_like_json(text, lines))) {
    layout.syntax = json_syntax(text, lines);
    return layout;
  }
  if (by_content) layout.refusal = refuse_by_signature(start);
  if (by_content && layout.refusal.empty() && named != NamedAs::kText &&
      start.substr(0, 1024).find('\0') != Bytes::npos) {
    layout.refusal =
        "this is binary data of no format that is read, or text with a NUL byte. Say what it is "
        "with --format; --format file stores it whole";
  }
  if (by_content && layout.refusal.empty() && !lines.empty())
    layout.refusal = refuse_by_name(name, text);
  if (format == InputFormat::kCsv || (by_content && named == NamedAs::kCsv))
    layout.syntax = Syntax::kFields;
  if (!by_content || !layout.refusal.empty() || lines.empty() || named == NamedAs::kCsv)
    return layout;
  if (looks_like_csv(lines)) {
    layout.refusal =
        "this looks like CSV, but is not named .csv or .tsv.\n"
        "Use --format csv, or --format text to take each line as plain text.";
  } else if (named == NamedAs::kJson) {
    layout.syntax = json_syntax(text, lines);
  }
  return layout;
}

}  // namespace mdsio::records
