#include "ingest/json_field.h"

#include <algorithm>
#include <utility>

#include "base/json_text.h"
#include "base/json_tokenizer.h"
#include "base/text.h"

namespace mdsio::records {
namespace {

Bytes list_in(const RowGroup& documents, const Row& row, const std::string& field,
              std::string_view input) {
  const Bytes document = documents[row];
  if (const auto error = find_json_error(document)) {
    const BadRow bad(BadRow::kInvalidJson, cat("invalid JSON: ", error->cause), {}, error->offset);
    throw InvalidArgument(bad.describe(input, documents, row));
  }
  const auto members = document.starts_with('{') ? split_json(document) : std::vector<Bytes>();
  for (std::size_t i = 0; i < members.size(); i += 2) {
    if (unquote_json(members[i]) == field && members[i + 1].starts_with('[')) return members[i + 1];
  }
  const auto other = find_list_of_rows(document);
  throw InvalidArgument(cat(input, ':', row.line, ": the document has no list under the key ",
                            quote(field), other ? cat(", but has one under ", quote(*other)) : ""));
}

}  // namespace

void expand_field(const RowGroup& documents, const std::string& field, std::string_view input,
                  const RowGroupSink& sink) {
  RowGroupBuilder rows(Syntax::kJsonValues, sink);
  for (const Row& document : documents.rows) {
    const char* counted = documents[document].data();
    std::uint64_t line = document.line;
    for (const Bytes item : split_json(list_in(documents, document, field, input))) {
      line += std::count(std::exchange(counted, item.data()), item.data(), '\n');
      rows.text().append(item);
      rows.end_row(line);
    }
  }
  rows.flush();
}

std::optional<std::string> find_list_of_rows(Bytes document) {
  if (!document.starts_with('{') || find_json_error(document)) return std::nullopt;
  const std::vector<Bytes> members = split_json(document);
  for (std::size_t i = 0; i < members.size(); i += 2) {
    JsonTokenizer tokens(members[i + 1]);
    if (tokens.next() == "[" && tokens.next() == "{") return unquote_json(members[i]);
  }
  return std::nullopt;
}

}  // namespace mdsio::records
