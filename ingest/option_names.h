// The words for input options, which the command and Python share.
#pragma once

#include <mdsio/ingest.h>

namespace mdsio::records {

/// These throw InvalidArgument that lists the choices.
InputFormat parse_input_format(std::string_view name);
/// `separator` is one character, "tab" or "\t".
CsvOptions parse_csv_options(const std::optional<std::string>& separator,
                             const std::optional<std::string>& quoting,
                             std::optional<std::uint64_t> header_line,
                             std::vector<std::string> names);

}  // namespace mdsio::records
