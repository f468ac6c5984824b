#include "ingest/row_parser.h"

#include <simdjson.h>

#include <algorithm>
#include <deque>

#include "base/json_text.h"
#include "base/json_tokenizer.h"
#include "base/text.h"
#include "format/number.h"
#include "store/http/url.h"
#include "store/remote/crypto.h"

namespace mdsio::records {
namespace {

namespace dom = simdjson::dom;
using Kind = Member::Kind;
using Type = RowField::Type;

constexpr std::string_view kJsonSpace = " \t\r\n";

static_assert(Buffer::kPadding >= simdjson::SIMDJSON_PADDING);

// NumPy 1's limit.
constexpr std::size_t kMaxDimensions = 32;

// parse_exactly() also reads NaN and Infinity.
Member number_of(Bytes word) {
  if (word.find_first_not_of("-0123456789") != Bytes::npos) {
    const auto real = parse_exactly<double>(word);
    return real ? Member{.kind = Kind::kNumber, .value = *real} : Member{.kind = Kind::kLongFloat};
  }
  if (const auto n = parse_exactly<std::int64_t>(word)) return {.kind = Kind::kNumber, .value = *n};
  if (const auto n = parse_exactly<std::uint64_t>(word))
    return {.kind = Kind::kNumber, .value = *n};
  return {.kind = Kind::kLongInteger};
}

// A number only as a program would print it. So codes like "007", "+49", "12E3" and long runs of
// digits stay text.
Member read_cell(Bytes text) {
  constexpr std::size_t kMostDigits = 17;
  const Member as_text{.kind = Kind::kText, .value = text};
  if (text.empty()) return {};
  for (const Bytes word : {"true", "True", "TRUE", "false", "False", "FALSE"}) {
    if (text == word) return {.kind = Kind::kBool};
  }
  if (text.find_first_not_of("0123456789.eE+-") != Bytes::npos || text == "-0" ||
      find_json_error(text))
    return as_text;
  const Bytes digits = text.substr(0, text.find_first_of("eE"));
  const bool has_point = digits.find('.') != Bytes::npos;
  if (digits.size() < text.size() && !has_point && text.find_first_of("+-", 1) == Bytes::npos)
    return as_text;
  if (has_point && net::trim(digits, "-0.").size() > kMostDigits + 1) return as_text;
  const Member number = number_of(text);
  return number.kind == Kind::kNumber ? number : as_text;
}

Kind kind_of(Bytes token) {
  switch (token[0]) {
    case 'n':
      return Kind::kNull;
    case 't':
    case 'f':
      return Kind::kBool;
    case '"':
      return Kind::kText;
    case '[':
      return Kind::kList;
    case '{':
      return Kind::kObject;
    default:
      return Kind::kNumber;
  }
}

Member member_of(dom::element element) {
  switch (element.type()) {
    case dom::element_type::INT64:
      return {.kind = Kind::kNumber, .value = element.get_int64().value_unsafe()};
    case dom::element_type::UINT64:
      return {.kind = Kind::kNumber, .value = element.get_uint64().value_unsafe()};
    case dom::element_type::DOUBLE:
      return {.kind = Kind::kNumber, .value = element.get_double().value_unsafe()};
    case dom::element_type::STRING:
      return {.kind = Kind::kText, .value = element.get_string().value_unsafe()};
    case dom::element_type::ARRAY:
      return {.kind = Kind::kList};
    case dom::element_type::OBJECT:
      return {.kind = Kind::kObject};
    case dom::element_type::BOOL:
      return {.kind = Kind::kBool};
    default:
      return {};
  }
}

// Collects nested lists of numbers. Each step returns false once they cannot form an array.
class ArrayBuilder {
 public:
  explicit ArrayBuilder(Numbers& numbers) : numbers_(numbers) {
    numbers.values.clear();
    numbers.shape.clear();
  }

  bool walk(dom::element element) {
    if (!element.is_array()) return add(member_of(element));
    if (!open()) return false;
    const dom::array list = element.get_array().value_unsafe();
    for (const dom::element item : list) {
      if (!walk(item)) return false;
    }
    return close();
  }

  bool walk(Bytes text) {
    JsonTokenizer tokens(text);
    for (Bytes token = tokens.next(); !token.empty(); token = tokens.next()) {
      const bool fits = token == "["   ? open()
                        : token == "]" ? close()
                                       : token == "," || (kind_of(token) == Kind::kNumber &&
                                                          add(number_of(token)));
      if (!fits) return false;
    }
    return true;
  }

 private:
  static constexpr std::uint64_t kUnknown = UINT64_MAX;

  bool open() {
    if (depth_ == numbers_.shape.size()) {
      if (dimensions_known_ || depth_ == kMaxDimensions) return false;
      numbers_.shape.push_back(kUnknown);
    }
    if (depth_ != 0) ++counts_[depth_ - 1];
    counts_[depth_++] = 0;
    return true;
  }

  bool add(const Member& member) {
    dimensions_known_ = true;
    ++counts_[depth_ - 1];
    numbers_.values.push_back(member.value);
    return member.kind == Kind::kNumber && depth_ == numbers_.shape.size();
  }

  bool close() {
    dimensions_known_ = true;
    std::uint64_t& size = numbers_.shape[--depth_];
    if (size == kUnknown) size = counts_[depth_];
    return size == counts_[depth_];
  }

  Numbers& numbers_;
  std::array<std::uint64_t, kMaxDimensions> counts_{};
  std::size_t depth_ = 0;
  bool dimensions_known_ = false;
};

void check_utf8(Bytes row) {
  const std::size_t at = find_invalid_utf8(row);
  if (at == Bytes::npos) return;
  throw BadRow("not UTF-8",
               cat("the byte 0x", to_hex(row.substr(at, 1)),
                   " is not UTF-8. If the file has another encoding, convert it, as with "
                   "iconv -f windows-1252 -t utf-8"),
               {}, at);
}

[[noreturn]] void refuse_non_object(Bytes row) {
  throw BadRow("not an object", cat("a row must be a JSON object, but this is ", quote(row, 60)));
}

}  // namespace

class RowParser::Impl {
 public:
  std::span<const Member> parse(Bytes row, Syntax syntax, Bytes more) {
    row_ = row;
    is_text_ = syntax == Syntax::kText;
    members_.clear();
    elements_.clear();
    member_texts_.clear();
    if (!strings_.empty()) strings_.clear();
    fields_.clear();
    if (is_text_) {
      check_utf8(row);
      members_.push_back({"text", Kind::kText, row});
    } else if (syntax == Syntax::kFields) {
      while (!row.empty()) fields_.push_back(take_field(row));
    } else if (!parse_strict()) {
      parse_dialect();
    }
    while (!more.empty()) {
      const RowField field = take_field(more);
      if (std::ranges::count(members_, field.name, &Member::key) == 0 &&
          std::ranges::count(fields_, field.name, &RowField::name) == 0) {
        fields_.push_back(field);
      }
    }
    for (const RowField& field : fields_) {
      Member& member = members_.emplace_back(read_field(field));
      member.key = field.name;
      member.field = &field;
    }
    if (!std::ranges::equal(members_, keys_, {}, &Member::key)) note_keys();
    return members_;
  }

  std::uint64_t key_order() const { return key_order_; }

  Bytes json(std::size_t i) {
    if (members_[i].field != nullptr) return json_of_field(members_[i]);
    if (is_text_) {
      append_json_string(strings_.emplace_back(), row_);
      return strings_.back();
    }
    if (member_texts_.empty()) member_texts_ = split_json(row_);
    const Bytes text = member_texts_[2 * i + 1];
    const bool is_nested = members_[i].kind == Kind::kList || members_[i].kind == Kind::kObject;
    return is_nested ? Bytes(strings_.emplace_back(respace_json(text))) : text;
  }

  const Numbers* numbers(std::size_t i) {
    const Member& member = members_[i];
    ArrayBuilder builder(numbers_);
    if (member.is_cell()) {
      const Bytes text = member.field->value;
      return text.starts_with('[') && !find_json_error(text) && builder.walk(text) ? &numbers_
                                                                                   : nullptr;
    }
    if (member.kind != Kind::kList) return nullptr;
    const bool fits = i >= elements_.size() ? builder.walk(json(i)) : builder.walk(elements_[i]);
    return fits ? &numbers_ : nullptr;
  }

 private:
  bool parse_strict() {
    dom::element root;
    const auto error = parser_.parse(row_.data(), row_.size(), false).get(root);
    if (error == simdjson::MEMALLOC) throw std::bad_alloc();
    if (error != simdjson::SUCCESS) return false;
    if (!root.is_object()) refuse_non_object(row_);
    const dom::object object = root.get_object().value_unsafe();
    for (const auto [key, element] : object) {
      members_.emplace_back(member_of(element)).key = key;
      elements_.push_back(element);
    }
    return true;
  }

  void parse_dialect() {
    check_utf8(row_);
    if (const auto error = find_json_error(row_)) {
      throw BadRow(BadRow::kInvalidJson, cat("invalid JSON: ", error->cause), {}, error->offset);
    }
    if (!row_.starts_with('{')) refuse_non_object(row_);
    member_texts_ = split_json(row_);
    for (std::size_t i = 0; i < member_texts_.size(); i += 2) {
      const Bytes quoted_key = member_texts_[i];
      const Bytes text = member_texts_[i + 1];
      const Kind kind = kind_of(text);
      Member member = kind == Kind::kNumber ? number_of(text)
                      : kind == Kind::kText ? unescape(text)
                                            : Member{.kind = kind};
      const Member key = unescape(quoted_key);
      if (key.kind != Kind::kText) {
        throw BadRow("not UTF-8", "a key holds half of a surrogate pair", {},
                     quoted_key.data() - row_.data());
      }
      member.key = std::get<Bytes>(key.value.get());
      members_.push_back(member);
    }
  }

  Member read_field(const RowField& field) {
    if (field.type == Type::kBroken) throw BadRow("unreadable row", std::string(field.name));
    check_utf8(field.name);
    if (field.type >= Type::kBytes) return {.kind = Kind::kFile};
    check_utf8(field.value);
    if (field.type == Type::kCell) return read_cell(field.value);
    if (field.type == Type::kText) return {.kind = Kind::kText, .value = field.value};
    if (const auto error = find_json_error(field.value)) {
      throw BadRow(BadRow::kInvalidJson,
                   cat(quote(field.name), " is invalid JSON: ", error->cause));
    }
    const Bytes text = net::trim(field.value, kJsonSpace);
    const Kind kind = kind_of(text);
    return kind == Kind::kNumber ? number_of(text)
           : kind == Kind::kText ? unescape(text)
                                 : Member{.kind = kind};
  }

  Bytes json_of_field(const Member& member) {
    const RowField& field = *member.field;
    std::string& out = strings_.emplace_back();
    if (field.type == Type::kJson) {
      out = respace_json(net::trim(field.value, kJsonSpace));
    } else if (member.kind == Kind::kFile) {
      out = cat('"', net::base64(field.value), '"');
    } else if (member.kind == Kind::kText) {
      append_json_string(out, field.value);
    } else {
      out = member.kind == Kind::kNull ? "null" : net::lower(field.value);
    }
    return out;
  }

  Member unescape(Bytes quoted) {
    auto text = unquote_json(quoted);
    if (!text) return {.kind = Kind::kBrokenText};
    return {.kind = Kind::kText, .value = strings_.emplace_back(std::move(*text))};
  }

  // Parsers differ in which value of a repeated key they keep, so such a row is refused.
  void note_keys() {
    sorted_keys_.clear();
    for (const Member& member : members_) sorted_keys_.push_back(member.key);
    std::ranges::sort(sorted_keys_);
    if (const auto twice = std::ranges::adjacent_find(sorted_keys_); twice != sorted_keys_.end()) {
      throw BadRow("duplicate key", cat("the key ", quote(*twice), " is given twice"),
                   std::string(*twice));
    }
    keys_.resize(members_.size());
    for (std::size_t i = 0; i < keys_.size(); ++i) keys_[i] = members_[i].key;
    ++key_order_;
  }

  dom::parser parser_;
  Bytes row_;
  bool is_text_ = false;
  std::vector<Member> members_;
  std::vector<RowField> fields_;
  std::vector<dom::element> elements_;  // Empty unless the row is strict JSON.
  std::vector<Bytes> member_texts_;     // Keys and values in turn. Filled on demand.
  std::deque<std::string> strings_;
  Numbers numbers_;
  std::vector<std::string> keys_;
  std::vector<Bytes> sorted_keys_;
  std::uint64_t key_order_ = 1;
};

RowParser::RowParser() : impl_(std::make_unique<Impl>()) {}
RowParser::~RowParser() = default;

std::span<const Member> RowParser::parse(Bytes row, Syntax syntax, Bytes more) {
  return impl_->parse(row, syntax, more);
}
std::uint64_t RowParser::key_order() const { return impl_->key_order(); }
Bytes RowParser::json(std::size_t i) { return impl_->json(i); }
const Numbers* RowParser::numbers(std::size_t i) { return impl_->numbers(i); }

}  // namespace mdsio::records
