#include "ingest/column_rules.h"

#include <array>
#include <cmath>

#include "base/text.h"
#include "format/number.h"
#include "ingest/fields.h"

namespace mdsio::records {

void ColumnRules::refuse_key(Bytes key) const {
  BadRow error("unknown key",
               cat("the key ", quote(key), " is not one of the columns (", schema.describe(), ')'),
               std::string(key));
  throw BadRow(error.can_evolve());
}

std::string ColumnRules::known_fields(Bytes partition) const {
  Buffer known;
  while (!partition.empty()) {
    if (const RowField field = take_field(partition); schema.find(field.name))
      append_field(known, field);
  }
  return std::string(known.view());
}

bool holds_number(DType type, const Value& number, bool exactly) {
  std::array<char, 8> stored{};
  if (!store_number(type, number, stored.data())) return false;
  const auto* real = std::get_if<double>(&number.get());
  return !exactly || real == nullptr || !is_float(type) || std::isnan(*real) ||
         std::get<double>(load_number(type, stored.data()).get()) == *real;
}

}  // namespace mdsio::records
