// What the name of an input says about it.
#pragma once

#include <optional>
#include <string>

#include "ingest/fields.h"

namespace mdsio::records {

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words);

enum class NamedAs {
  kUnknown,
  kJson,
  kCsv,
  kText,
  kTable,  ///< Parquet or Arrow.
  kArchive,
  kImage,
  kBinary,  ///< Something else that is certainly not text.
};

/// "jsonl" for "Day2.JSONL.gz".
std::string suffix_of(std::string_view path);
NamedAs named_as(std::string_view path);
/// Whether files with such names hold rows of their own.
inline bool is_records(NamedAs kind) { return kind >= NamedAs::kJson && kind <= NamedAs::kTable; }
/// The same, without .json and .txt, which may as well be one value.
bool holds_many_rows(std::string_view path);
/// Nothing unless `suffix`, in lower case, is that of an image.
std::optional<RowField::Type> image_type_of(std::string_view suffix);

/// Whether a file is hidden, temporary or documentation. `path` is relative to the input folder.
bool is_clutter(std::string_view path);

/// The fields that the folders of `path` give its rows, as in "lang=en/part-0.parquet". Those of
/// `above` count as far as they lie directly above it.
Buffer partition_of(std::string_view above, std::string_view path);

}  // namespace mdsio::records
