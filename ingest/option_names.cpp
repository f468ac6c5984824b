#include "ingest/option_names.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace mdsio::records {
namespace {

// `names` are in the order of the enumeration.
template <class Enum>
Enum choose(std::string_view what, std::string_view name,
            std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  std::string choices;
  for (const std::string_view choice : names) choices += cat(choices.empty() ? "" : ", ", choice);
  throw InvalidArgument(cat(what, " is ", quote(name), ", but must be one of ", choices));
}

}  // namespace

InputFormat parse_input_format(std::string_view name) {
  return choose<InputFormat>("format", name, {"auto", "json", "text", "csv", "file"});
}

CsvOptions parse_csv_options(const std::optional<std::string>& separator,
                             const std::optional<std::string>& quoting,
                             std::optional<std::uint64_t> header_line,
                             std::vector<std::string> names) {
  CsvOptions options{.header_line = header_line, .names = std::move(names)};
  if (quoting)
    options.quoting =
        choose<CsvOptions::Quoting>("quoting", *quoting, {"double", "backslash", "none"});
  if (separator) {
    const std::string text = separator == "tab" || separator == "\\t" ? "\t" : *separator;
    if (text.size() != 1 || text.find_first_of("\"\r\n") == 0) {
      throw InvalidArgument(
          cat("the separator is ", quote(text), ", but must be one character or \"tab\""));
    }
    options.separator = text[0];
  }
  if (header_line == 0U) throw InvalidArgument("the header's line counts from 1");
  if (header_line && !options.names.empty())
    throw InvalidArgument("give the header's line or the names, not both");
  if (std::set(options.names.begin(), options.names.end()).size() != options.names.size()) {
    throw InvalidArgument("a name is given twice");
  }
  return options;
}

}  // namespace mdsio::records
