#include "ingest/sniff.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>

#include "base/json_text.h"
#include "base/text.h"
#include "index/names.h"
#include "store/http/url.h"

namespace mdsio::records {
namespace {

using namespace std::string_view_literals;
using Words = std::initializer_list<std::string_view>;

constexpr std::size_t kSniffLines = 20;
constexpr std::size_t kMaxTitleLines = 5;
constexpr std::string_view kSpace = " \t\r\n\x1E";

bool is_one_of(std::string_view word, Words words) {
  return std::ranges::find(words, word) != words.end();
}

// "jsonl" for "Day2.JSONL.gz".
std::string suffix_of(std::string_view path) {
  std::string name = net::lower(basename_of(path));
  for (std::size_t dot = name.rfind('.'); dot != name.npos; dot = name.rfind('.')) {
    std::string suffix = name.substr(dot + 1);
    if (!is_one_of(suffix, {"gz", "gzip", "zst", "zstd", "bz2", "lz4", "xz"})) return suffix;
    name.resize(dot);
  }
  return {};
}

bool is_json_suffix(std::string_view suffix) {
  return is_one_of(suffix, {"jsonl", "json", "ndjson", "jsonlines", "ldjson", "jl"});
}

bool is_csv_suffix(std::string_view suffix) { return is_one_of(suffix, {"csv", "tsv", "tab"}); }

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

std::string refuse_binary(Bytes start, bool said_to_be_text) {
  if (start.starts_with("\xFD"
                        "7zXZ")) {
    return "xz is not read. Pipe it in: xz -dc FILE | mds append DATASET -";
  }
  const bool is_tar = start.size() > 262 && start.substr(257, 5) == "ustar";
  if (start.starts_with("PK\x03\x04") || is_tar) {
    return cat("this is a ", is_tar ? "tar" : "zip", " archive. Unpack it, and name the folder");
  }
  if (is_table(start)) return "this is a compressed Parquet or Arrow file. Decompress it first";
  if (said_to_be_text || start.substr(0, 1024).find('\0') == Bytes::npos) return {};
  return "this is binary data, not JSON, text, Parquet or Arrow";
}

}  // namespace

bool is_clutter(std::string_view path) {
  const std::string name = net::lower(basename_of(path));
  while (!path.empty()) {
    const std::string_view part = net::take_until(path, '/');
    if (part.find_first_of("._#~") == 0) return true;
  }
  const std::string_view stem = std::string_view(name).substr(0, name.find('.'));
  return name.ends_with('~') || is_one_of(name, {"thumbs.db", "desktop.ini"}) ||
         is_one_of(name, {"dataset_info.json", "dataset_infos.json", "dataset_dict.json"}) ||
         (is_one_of(stem, {"readme", "license"}) && !is_json_suffix(suffix_of(name))) ||
         is_one_of(suffix_of(name), {"tmp", "temp", "part", "partial", "filepart", "crdownload",
                                     "download", "inprogress", "_copying_", "swp", "bak", "crc"});
}

bool has_data_suffix(std::string_view name) {
  const std::string suffix = suffix_of(name);
  return is_json_suffix(suffix) || is_csv_suffix(suffix) ||
         is_one_of(suffix, {"txt", "text", "parquet", "pq", "arrow", "arrows", "feather"});
}

bool is_table(Bytes start) {
  // Text may also begin with "PAR1", but then no control character follows.
  const bool is_parquet = start.starts_with("PAR1") && start.size() > 4 && start[4] < ' ';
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
  const Bytes text = start.substr(std::min(
      start.find_first_not_of(kSpace, start.starts_with("\xEF\xBB\xBF") ? 3 : 0), start.size()));
  const auto lines = first_lines(text, layout.line_end);
  const std::string suffix = suffix_of(name);
  const bool by_content = format == InputFormat::kAuto;
  if (format == InputFormat::kJson || (by_content && looks_like_json(text, lines))) {
    layout.syntax = json_syntax(text, lines);
    return layout;
  }
  layout.refusal = refuse_binary(start, !by_content || suffix == "txt");
  if (!by_content || !layout.refusal.empty() || lines.empty()) return layout;
  if (is_csv_suffix(suffix) || looks_like_csv(lines)) {
    layout.refusal =
        "CSV and TSV are not read, because their types and dialect would have to be guessed.\n"
        "Convert it: duckdb -c \"COPY (FROM 'in.csv') TO 'out.jsonl'\"\n"
        "To take each line as plain text, use --format text.";
  } else if (is_json_suffix(suffix)) {
    layout.syntax = json_syntax(text, lines);
  }
  return layout;
}

}  // namespace mdsio::records
