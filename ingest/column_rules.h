// The columns that an ingestion writes, and how strictly values must fit them.
#pragma once

#include <set>

#include <mdsio/value.h>

#include "ingest/row_group.h"

namespace mdsio::records {

struct ColumnRules {
  using Names = std::set<std::string, std::less<>>;

  /// Throws BadRow for `key`, which is not a column.
  [[noreturn]] void refuse_key(Bytes key) const;
  /// The fields of `partition` that are columns.
  std::string known_fields(Bytes partition) const;

  Schema schema;
  /// Those that the user has named. If there are any, other keys are left out instead of refused.
  Names named;
  /// Those whose encoding nobody has chosen, so that no value is rounded or converted to fit it.
  Names inferred;
  /// See IndexState.
  Names nullable_text;
};

/// Whether `type` holds `number`, and with `exactly`, without rounding it.
bool holds_number(DType type, const Value& number, bool exactly);

}  // namespace mdsio::records
