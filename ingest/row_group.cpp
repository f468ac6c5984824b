#include "ingest/row_group.h"

#include <algorithm>
#include <utility>

#include "base/json_text.h"
#include "base/text.h"
#include "ingest/fields.h"

namespace mdsio::records {
namespace {

void append_member(std::string& out, std::string_view key, std::string_view text) {
  out += cat(", \"", key, "\": ");
  append_json_string(out, text, false);
}

}  // namespace

void RowGroupBuilder::end_row(std::uint64_t line, bool ends_open) {
  group_.rows.push_back({start_, row_size(), line});
  ends_open_ = ends_open;
  begin_row();
  if (group_.text.size() >= kRowGroupBytes) flush();
}

void RowGroupBuilder::flush() {
  group_.syntax = syntax_;
  group_.ends_open = std::exchange(ends_open_, false);
  if (!group_.rows.empty()) sink_(group_);
  group_.rows.clear();
  group_.text.resize(start_ = 0);
}

std::string BadRow::describe(std::string_view input, const RowGroup& group, const Row& row) const {
  if (group.is_table()) return cat(input, ": row ", row.line, ": ", what());
  if (group.syntax == Syntax::kFields)
    return cat(input, place_of(group[row], row.line), ": ", what());
  if (offset_ == Bytes::npos) return cat(input, ':', row.line, ": ", what());
  const Bytes before = group[row].substr(0, offset_);
  const auto breaks = static_cast<std::uint64_t>(std::ranges::count(before, '\n'));
  const std::size_t column =
      count_code_points(before.substr(before.rfind('\n') + 1)) + (breaks == 0 ? row.indent : 0);
  return cat(input, ':', row.line + breaks, ':', column + 1, ": ", what());
}

void BadRow::throw_if_fatal(bool reject, std::string_view input, const RowGroup& group,
                            const Row& row, std::string_view other_way) const {
  if (reject && can_pass(group)) return;
  const std::string advice =
      !can_pass(group) ? "The rows after it cannot be told apart, so the file must be mended."
      : can_evolve_    ? "Use --evolve to let the columns grow."
                       : cat("Use --on-error reject to set such rows aside.", other_way);
  throw InvalidValue(cat(describe(input, group, row), '\n', advice), column());
}

std::string BadRow::to_json(std::string_view input, const RowGroup& group, const Row& row) const {
  std::string out = "{\"file\": ";
  append_json_string(out, input, false);
  out += cat(", \"line\": ", row.line);
  append_member(out, "reason", reason_);
  append_member(out, "error", what());
  if (group.syntax == Syntax::kFields) {
    append_member(out, "row", fields_to_json(group[row]));
  } else if (!group.is_table()) {
    const bool is_text = find_invalid_utf8(group[row]) == Bytes::npos;
    append_member(out, is_text ? "row" : "row_hex",
                  is_text ? std::string(group[row]) : to_hex(group[row]));
  }
  return out + "}\n";
}

}  // namespace mdsio::records
