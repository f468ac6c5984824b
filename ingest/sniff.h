// Tells what an input is, from its name and its first bytes.
#pragma once

#include <mdsio/ingest.h>

#include "format/codec.h"
#include "ingest/row_group.h"

namespace mdsio::records {

/// So many bytes decide, or all if there are fewer.
inline constexpr std::size_t kSniffBytes = 64 << 10;

/// Whether a file found in a folder is hidden, temporary or a note, by its path below that folder.
bool is_clutter(std::string_view path);
/// Whether the name ends like that of a format that we read or explain, compressed or not.
bool has_data_suffix(std::string_view name);

bool is_table(Bytes start);
/// kNone for bytes that are not compressed.
Codec::Kind sniff_codec(Bytes start);

struct Layout {
  Syntax syntax = Syntax::kText;
  char line_end = '\n';
  /// Why the input is not read, with advice, if that is so.
  std::string refusal;
};

/// `start` is decompressed, and converted to UTF-8.
Layout sniff_layout(std::string_view name, Bytes start, InputFormat format);

}  // namespace mdsio::records
