// Detects an input's format from its name and its first bytes.
#pragma once

#include <mdsio/ingest.h>

#include "format/codec.h"
#include "ingest/row_group.h"

namespace mdsio::records {

/// How many bytes at the start of an input are examined.
inline constexpr std::size_t kSniffBytes = 64 << 10;

bool is_table(Bytes start);
bool is_xz(Bytes start);
/// `start` is decompressed.
bool is_archive(Bytes start);
/// kNone for bytes that are not compressed.
Codec::Kind sniff_codec(Bytes start);

struct Layout {
  Syntax syntax = Syntax::kText;  ///< kFields stands for CSV.
  char line_end = '\n';
  /// Why the input cannot be read, with advice. Empty if it can.
  std::string refusal;
};

/// `start` is decompressed, and converted to UTF-8.
Layout sniff_layout(std::string_view name, Bytes start, InputFormat format);

}  // namespace mdsio::records
