#include "ingest/schema_inference.h"

#include "base/json_tokenizer.h"
#include "base/text.h"
#include "format/widen.h"

namespace mdsio::records {
namespace {

using Kind = Member::Kind;

template <class Enum>
constexpr unsigned bit(Enum kind) {
  return 1U << static_cast<unsigned>(kind);
}

constexpr unsigned kNumbers = bit(Kind::kNumber) | bit(Kind::kLongInteger) | bit(Kind::kLongFloat);
// A string with half a surrogate pair is a bad row. It must not turn a text column into json.
constexpr unsigned kTexts = bit(Kind::kText) | bit(Kind::kBrokenText);

// `row` with its long strings emptied, except for keys. The result is `row` itself or lies in
// `out`.
Bytes without_long_strings(Bytes row, Buffer& out) {
  constexpr std::size_t kLong = 128;
  out.resize(0);
  std::size_t copied = 0;
  for (JsonTokenizer tokens(row); row.size() - tokens.offset() > kLong;) {
    const std::size_t size = tokens.next_string().size();
    if (size <= kLong) continue;
    const Bytes following = JsonTokenizer(tokens).next();
    if (following.empty() || following == ":") continue;
    out.append(row.substr(copied, tokens.offset() - size + 1 - copied));
    copied = tokens.offset() - 1;
  }
  if (copied == 0) return row;
  out.append(row.substr(copied));
  return out.view();
}

}  // namespace

std::string base64_warning(std::string_view column) {
  return cat("column ", quote(column),
             " holds bytes, but not in every row, so it is stored as json with Base64 text. ",
             "To keep the bytes and set the other rows aside, declare it in --columns and use "
             "--on-error reject");
}

void NumberRange::add(const Value& number) {
  constexpr std::int64_t kExact = std::int64_t{1} << 53;
  if (const auto* integer = std::get_if<std::int64_t>(&number.get())) {
    if (*integer < 0) seen_ |= kNegative;
    if (*integer > kExact || *integer < -kExact) seen_ |= kPastFloat64;
  } else {
    seen_ |= std::holds_alternative<double>(number.get()) ? kFloat : kPastFloat64 | kPastInt64;
  }
}

std::optional<DType> NumberRange::dtype() const {
  if (has_floats()) {
    return (seen_ & kPastFloat64) == 0 ? std::optional(DType::kFloat64) : std::nullopt;
  }
  if ((seen_ & kPastInt64) == 0) return DType::kInt64;
  return (seen_ & kNegative) == 0 ? std::optional(DType::kUInt64) : std::nullopt;
}

SchemaInference::KeyStats* SchemaInference::find(Bytes key) {
  if (const auto found = keys_.find(key); found != keys_.end()) return &found->second;
  if (!wanted_.empty() && !wanted_.contains(std::string(key))) return nullptr;
  if (keys_.size() == kMaxColumns) {
    throw InvalidArgument(
        "the rows have more than 10,000 different keys. Name those to keep with --columns");
  }
  KeyStats& stats = keys_[std::string(key)];
  if (const auto column = base_.schema.find(key)) stats.base = &base_.schema[*column];
  stats.is_inferred = base_.inferred.contains(key);
  return &stats;
}

void SchemaInference::KeyStats::add(const Value& number) {
  numbers.add(number);
  if (base == nullptr || outgrows_base || !base->encoding.dtype) return;
  outgrows_base = !holds_number(*base->encoding.dtype, number, is_inferred);
}

void SchemaInference::KeyStats::add_cell(const Member& cell) {
  if (cell.kind == Kind::kNumber) ++numeric_cells;
  if (cell.kind != Kind::kText) return;
  const Bytes text = cell.field->value;
  if (text_cell.empty()) text_cell = text.substr(0, 64);
  if (text.find_first_not_of("0123456789,.- ") == Bytes::npos && text.find(',') != Bytes::npos) {
    ++numeric_cells;
  }
}

// A string's content does not affect its column's type, and parsing it is most of the work.
std::span<const Member> SchemaInference::parse(Bytes row, Syntax syntax) {
  if (syntax == Syntax::kFields || syntax == Syntax::kText) return parser_.parse(row, syntax);
  try {
    return parser_.parse(without_long_strings(row, shortened_), syntax);
  } catch (const BadRow&) {
    return parser_.parse(row, syntax);  // Throws with the offset in the original row.
  }
}

void SchemaInference::add_row(Bytes row, Syntax syntax) {
  const auto members = parse(row, syntax);
  if (key_order_ != parser_.key_order()) {
    in_order_.clear();
    for (const Member& member : members) in_order_.push_back(find(member.key));
    key_order_ = parser_.key_order();
  }
  ++rows_;
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (in_order_[i] == nullptr) continue;
    KeyStats& stats = *in_order_[i];
    ++stats.rows;
    stats.kinds |= bit(members[i].kind);
    (members[i].is_cell() ? stats.has_cells : stats.has_others) = true;
    if (members[i].is_cell()) stats.add_cell(members[i]);
    if (members[i].kind == Kind::kFile) stats.file_types |= bit(members[i].field->type);
    if (members[i].kind == Kind::kNumber) stats.add(members[i].value);
    if (members[i].kind != Kind::kList || stats.has_other_lists) continue;
    const Numbers* numbers = parser_.numbers(i);
    stats.has_other_lists = numbers == nullptr;
    if (numbers == nullptr) continue;
    stats.has_items |= !numbers->values.empty();
    for (const Value& number : numbers->values) stats.add(number);
  }
}

void SchemaInference::add(const SchemaInference& other) {
  rows_ += other.rows_;
  for (const auto& [key, theirs] : other.keys_) {
    KeyStats& stats = *find(key);
    stats.rows += theirs.rows;
    stats.kinds |= theirs.kinds;
    stats.numbers.add(theirs.numbers);
    stats.has_other_lists |= theirs.has_other_lists;
    stats.has_items |= theirs.has_items;
    stats.has_cells |= theirs.has_cells;
    stats.has_others |= theirs.has_others;
    stats.file_types |= theirs.file_types;
    stats.outgrows_base |= theirs.outgrows_base;
    stats.numeric_cells += theirs.numeric_cells;
    if (stats.text_cell.empty()) stats.text_cell = theirs.text_cell;
  }
}

// A key that a row lacks counts as null. Cells are all text unless they all spell the same kind.
unsigned SchemaInference::kinds_of(const KeyStats& stats) const {
  unsigned kinds = stats.kinds;
  const unsigned filled = kinds & ~bit(Kind::kNull);
  const bool are_numbers = filled == bit(Kind::kNumber) && stats.numbers.dtype();
  const bool is_text_column =
      stats.base != nullptr && stats.base->encoding.kind == Encoding::Kind::kStr;
  const bool may_be_text = stats.base == nullptr && !are_numbers && filled != bit(Kind::kBool);
  if (!stats.has_others && (is_text_column || may_be_text)) kinds = bit(Kind::kText);
  return kinds | (stats.rows < rows_ ? bit(Kind::kNull) : 0);
}

std::string SchemaInference::grown_encoding_of(const KeyStats& stats) const {
  const Encoding& base = stats.base->encoding;
  std::string wanted = base.to_string();
  const auto dtype = stats.numbers.dtype();
  const bool is_array = base.kind == Encoding::Kind::kArray;
  if ((kinds_of(stats) & bit(Kind::kNull)) != 0) {
    wanted = "json";
  } else if (base.dtype && !is_array && (stats.kinds & bit(Kind::kLongInteger)) != 0) {
    wanted = stats.numbers.has_floats() ? "json" : "str_int";
  } else if (stats.outgrows_base) {
    const bool is_exact = dtype && (!is_float(*base.dtype) || stats.numbers.fits_float64());
    wanted = is_exact ? cat(is_array ? "ndarray:" : "", name_of(*dtype)) : "json";
  }
  return widen(base.to_string(), wanted).value_or(base.to_string());
}

std::string SchemaInference::encoding_of(const KeyStats& stats) const {
  if (stats.base != nullptr) return grown_encoding_of(stats);
  const unsigned kinds = kinds_of(stats);
  const auto only = [&](unsigned allowed) { return (kinds & ~allowed) == 0; };
  const auto dtype = stats.numbers.dtype();
  if (only(kTexts)) return "str";
  if (only(bit(Kind::kFile))) {
    if ((stats.file_types & bit(RowField::Type::kBytes)) != 0) return "bytes";
    return stats.file_types == bit(RowField::Type::kPng) ? "png" : "jpeg";
  }
  if (only(bit(Kind::kNumber)) && dtype) {
    return *dtype == DType::kInt64 ? "int" : std::string(name_of(*dtype));
  }
  if (only(bit(Kind::kNumber) | bit(Kind::kLongInteger)) && !stats.numbers.has_floats()) {
    return "str_int";
  }
  if (only(bit(Kind::kList)) && !stats.has_other_lists && stats.has_items && dtype) {
    return cat("ndarray:", name_of(*dtype));
  }
  return "json";
}

Columns SchemaInference::columns() const {
  Columns columns;
  for (const auto& [key, stats] : keys_) columns[key] = encoding_of(stats);
  return columns;
}

void SchemaInference::find_text_keys(ColumnRules::Names& keys) const {
  for (const auto& [key, stats] : keys_) {
    const bool is_text = (kinds_of(stats) & ~bit(Kind::kNull)) == bit(Kind::kText);
    if (stats.base == nullptr && is_text && stats.kinds != bit(Kind::kNull)) keys.insert(key);
  }
}

std::vector<std::string> SchemaInference::surprises() const {
  constexpr std::pair<unsigned, std::string_view> kGroups[] = {{kNumbers, "numbers"},
                                                               {kTexts, "text"},
                                                               {bit(Kind::kBool), "booleans"},
                                                               {bit(Kind::kList), "lists"},
                                                               {bit(Kind::kObject), "objects"}};
  std::vector<std::string> warnings;
  for (const auto& [key, stats] : keys_) {
    std::string found;
    for (const auto& [kinds, word] : kGroups) {
      if ((kinds_of(stats) & kinds) != 0) found += cat(found.empty() ? "" : " and ", word);
    }
    const bool was_declared = wanted_.contains(key) && !wanted_.at(key).empty();
    if (was_declared || stats.base != nullptr) continue;
    if (stats.file_types != 0 && encoding_of(stats) == "json")
      warnings.push_back(base64_warning(key));
    if (found == "text" && !stats.text_cell.empty() && stats.numeric_cells * 2 > stats.rows) {
      warnings.push_back(cat("column ", quote(key), " holds mostly numbers, but also ",
                             quote(stats.text_cell, 40), ", so it is stored as text"));
    }
    if (found.find(' ') == std::string::npos) continue;
    warnings.push_back(cat("column ", quote(key), " holds ", found, ", so it is stored as json"));
  }
  return warnings;
}

}  // namespace mdsio::records
