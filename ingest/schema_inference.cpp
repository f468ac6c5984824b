#include "ingest/schema_inference.h"

#include "base/json_tokenizer.h"
#include "base/text.h"

namespace mdsio::records {
namespace {

using Kind = Member::Kind;

constexpr unsigned bit(Kind kind) { return 1U << static_cast<unsigned>(kind); }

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
  return &keys_[std::string(key)];
}

// A string's content does not affect its column's type, and parsing it is most of the work.
std::span<const Member> SchemaInference::parse(Bytes row, Syntax syntax) {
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
    if (members[i].kind == Kind::kNumber) stats.numbers.add(members[i].value);
    if (members[i].kind != Kind::kList || stats.has_other_lists) continue;
    const Numbers* numbers = parser_.numbers(i);
    stats.has_other_lists = numbers == nullptr;
    if (numbers == nullptr) continue;
    stats.has_items |= !numbers->values.empty();
    for (const Value& number : numbers->values) stats.numbers.add(number);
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
  }
}

std::string SchemaInference::encoding_of(const KeyStats& stats) const {
  // A key that a row lacks counts as null.
  const unsigned kinds = stats.kinds | (stats.rows < rows_ ? bit(Kind::kNull) : 0);
  const auto only = [&](unsigned allowed) { return (kinds & ~allowed) == 0; };
  const auto dtype = stats.numbers.dtype();
  if (only(kTexts)) return "str";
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
      if ((stats.kinds & kinds) != 0) found += cat(found.empty() ? "" : " and ", word);
    }
    const bool was_declared = wanted_.contains(key) && !wanted_.at(key).empty();
    if (found.find(' ') == std::string::npos || was_declared) continue;
    warnings.push_back(cat("column ", quote(key), " holds ", found, ", so it is stored as json"));
  }
  return warnings;
}

}  // namespace mdsio::records
