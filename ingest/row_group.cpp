#include "ingest/row_group.h"

#include <algorithm>

#include "base/json_text.h"
#include "base/text.h"

namespace mdsio::records {
namespace {

bool is_table(const RowGroup& group) {
  return group.syntax == Syntax::kSamples || group.syntax == Syntax::kUnfit;
}

void append_field(std::string& out, std::string_view key, std::string_view text) {
  out += cat(", \"", key, "\": ");
  append_json_string(out, text, false);
}

}  // namespace

std::string BadRow::describe(std::string_view input, const RowGroup& group, const Row& row) const {
  if (is_table(group)) return cat(input, ": row ", row.line, ": ", what());
  if (offset_ == Bytes::npos) return cat(input, ':', row.line, ": ", what());
  const Bytes before = group[row].substr(0, offset_);
  const auto breaks = static_cast<std::uint64_t>(std::ranges::count(before, '\n'));
  const std::size_t column =
      count_code_points(before.substr(before.rfind('\n') + 1)) + (breaks == 0 ? row.indent : 0);
  return cat(input, ':', row.line + breaks, ':', column + 1, ": ", what());
}

void BadRow::throw_if_fatal(bool reject, std::string_view input, const RowGroup& group,
                            const Row& row) const {
  if (reject && can_pass(group)) return;
  const char* advice = can_pass(group)
                           ? "Use --on-error reject to set such rows aside."
                           : "The rows after it cannot be told apart, so the file must be mended.";
  throw InvalidValue(cat(describe(input, group, row), '\n', advice), column());
}

std::string BadRow::to_json(std::string_view input, const RowGroup& group, const Row& row) const {
  std::string out = "{\"file\": ";
  append_json_string(out, input, false);
  out += cat(", \"line\": ", row.line);
  append_field(out, "reason", reason_);
  append_field(out, "error", what());
  if (!is_table(group)) {
    const bool is_text = find_invalid_utf8(group[row]) == Bytes::npos;
    append_field(out, is_text ? "row" : "row_hex",
                 is_text ? std::string(group[row]) : to_hex(group[row]));
  }
  return out + "}\n";
}

}  // namespace mdsio::records
