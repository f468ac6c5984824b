#include "writer/arrow/to_text.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <vector>

#include "base/json_text.h"
#include "base/text.h"
#include "format/number.h"
#include "store/remote/crypto.h"

namespace mdsio {
namespace {

using Kind = ArrowType::Kind;

constexpr std::int64_t kSecondsInDay = 86400;

void append_padded(std::string& out, std::uint64_t number, std::size_t width) {
  const std::string digits = std::to_string(number);
  out.append(width - std::min(width, digits.size()), '0') += digits;
}

// The digits of the magnitude of a little-endian integer in two's complement.
std::string magnitude(Bytes bytes, bool negative) {
  std::array<std::uint32_t, 8> storage{};
  const std::span words(storage.data(), bytes.size() / 4);
  std::memcpy(words.data(), bytes.data(), bytes.size());
  if (negative) {
    for (std::uint32_t& word : words) word = ~word;
    for (std::uint32_t& word : words) {
      if (++word != 0) break;
    }
  }
  std::string digits;
  while (storage != decltype(storage){}) {
    std::uint64_t rest = 0;
    for (auto word = words.rbegin(); word != words.rend(); ++word) {
      rest = rest << 32 | *word;
      *word = static_cast<std::uint32_t>(rest / 1'000'000'000);
      rest %= 1'000'000'000;
    }
    for (int i = 0; i < 9; ++i, rest /= 10) digits += static_cast<char>('0' + rest % 10);
  }
  digits.erase(digits.find_last_not_of('0') + 1);
  std::ranges::reverse(digits);
  return digits.empty() ? "0" : digits;
}

// Rounds down, so that the remainder is never negative.
std::pair<std::int64_t, std::int64_t> divide(std::int64_t number, std::int64_t by) {
  const std::int64_t rest = number % by;
  return rest < 0 ? std::pair(number / by - 1, rest + by) : std::pair(number / by, rest);
}

// The calendar repeats every 400 years, which extends std::chrono's 16-bit years.
void append_date(std::string& out, std::int64_t days) {
  const auto [cycles, day] = divide(days, 146097);
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(day))};
  const std::int64_t year = static_cast<int>(date.year()) + 400 * cycles;
  if (year < 0 || year > 9999) out += year < 0 ? '-' : '+';
  append_padded(out, std::abs(year), 4);
  append_padded(out += '-', static_cast<unsigned>(date.month()), 2);
  append_padded(out += '-', static_cast<unsigned>(date.day()), 2);
}

std::int64_t ticks_in_second(int scale) {
  return scale == 0 ? 1 : 1000 * ticks_in_second(scale - 3);
}

void append_seconds(std::string& out, std::uint64_t ticks, int scale, std::size_t width) {
  append_padded(out, ticks / ticks_in_second(scale), width);
  if (scale != 0) append_padded(out += '.', ticks % ticks_in_second(scale), scale);
}

void append_clock(std::string& out, std::int64_t ticks, int scale) {
  const auto [minutes, rest] = divide(ticks, 60 * ticks_in_second(scale));
  append_padded(out, minutes / 60, 2);
  append_padded(out += ':', minutes % 60, 2);
  append_seconds(out += ':', rest, scale, 2);
}

void append_text(std::string& out, Bytes text) {
  if (find_invalid_utf8(text) != Bytes::npos) {
    throw UnfitValue(cat("the text ", quote(text, 60), ", which is not UTF-8"));
  }
  append_json_string(out, text);
}

template <class Item>
void append_each(std::string& out, std::string_view brackets, std::int64_t count, Item item) {
  out += brackets[0];
  for (std::int64_t i = 0; i < count; ++i) {
    if (i != 0) out += ", ";
    item(i);
  }
  out += brackets[1];
}

void append_nested(std::string& out, const Cell::Items& items, std::span<const std::uint64_t> shape,
                   std::int64_t& next) {
  if (shape.empty()) return append_json(out, items[next++]);
  append_each(out, "[]", static_cast<std::int64_t>(shape[0]),
              [&](std::int64_t) { append_nested(out, items, shape.subspan(1), next); });
}

void append_map(std::string& out, const Cell::Items& entries) {
  const bool object = entries.type.children[0].values().kind == Kind::kText;
  std::vector<Bytes> keys;
  append_each(out, object ? "{}" : "[]", entries.size, [&](std::int64_t i) {
    const Cell entry = entries[i];
    if (!object) {
      return append_each(out, "[]", 2, [&](int side) { append_json(out, entry.field(side)); });
    }
    if (entry.field(0).is_null()) throw UnfitValue("a map with null as a key");
    append_text(out, keys.emplace_back(entry.field(0).bytes()));
    append_json(out += ": ", entry.field(1));
  });
  std::ranges::sort(keys);
  if (const auto twice = std::ranges::adjacent_find(keys); twice != keys.end()) {
    throw UnfitValue(cat("a map that has the key ", quote(*twice, 60), " twice"));
  }
}

}  // namespace

void append_decimal(std::string& out, const Cell& decimal) {
  const bool negative = (decimal.bytes().back() & 0x80) != 0;
  std::string digits = magnitude(decimal.bytes(), negative);
  const std::int64_t scale = decimal.type().scale;
  const std::int64_t point = std::ssize(digits) - scale;
  if (negative) out += '-';
  if (scale < 0 || point <= -6) {
    if (digits.size() > 1) digits.insert(1, ".");
    out += cat(digits, point > 0 ? "E+" : "E", point - 1);
  } else if (point <= 0) {
    out += cat("0.", std::string(-point, '0'), digits);
  } else {
    out += scale == 0 ? digits : digits.insert(point, ".");
  }
}

void append_time(std::string& out, const Cell& time) {
  const ArrowType& type = time.type();
  const std::int64_t count = time.integer();
  if (type.kind == Kind::kDuration) {
    const auto ticks = static_cast<std::uint64_t>(count);
    append_seconds(out += count < 0 ? "-PT" : "PT", count < 0 ? -ticks : ticks, type.scale, 1);
    out += 'S';
    return;
  }
  if (type.kind == Kind::kDate && type.scale == 0) return append_date(out, count);
  const auto [days, ticks] = divide(count, kSecondsInDay * ticks_in_second(type.scale));
  if (type.kind == Kind::kTime) {
    if (days != 0) throw UnfitValue("a time of day that is not within 24 hours");
    return append_clock(out, ticks, type.scale);
  }
  append_date(out, days);
  if (type.kind == Kind::kTimestamp || ticks != 0) append_clock(out += 'T', ticks, type.scale);
  if (type.zoned) out += 'Z';
}

void append_json(std::string& out, const Cell& cell) {
  const ArrowType& type = cell.type();
  switch (cell.is_null() ? Kind::kNull : type.kind) {
    case Kind::kNull:
      out += "null";
      return;
    case Kind::kBool:
      out += cell.boolean() ? "true" : "false";
      return;
    case Kind::kNumber:
      return append_number(out, cell.number());
    case Kind::kText:
      return append_text(out, cell.bytes());
    case Kind::kBinary:  // Only ingestion lets this into a json column.
      out += cat('"', net::base64(cell.bytes()), '"');
      return;
    case Kind::kJsonText:
      if (find_json_error(cell.bytes())) {
        throw UnfitValue(cat("the text ", quote(cell.bytes(), 60), ", which is not JSON"));
      }
      out += cell.bytes();
      return;
    case Kind::kDecimal:
    case Kind::kDate:
    case Kind::kTime:
    case Kind::kTimestamp:
    case Kind::kDuration:
      (type.kind == Kind::kDecimal ? append_decimal : append_time)(out += '"', cell);
      out += '"';
      return;
    case Kind::kList:
    case Kind::kShapedTensor: {
      const Cell::Items items = cell.items();
      if (const Shape shape = cell.shape(); !shape.empty()) {
        std::int64_t next = 0;
        return append_nested(out, items, shape, next);
      }
      return append_each(out, "[]", items.size,
                         [&](std::int64_t i) { append_json(out, items[i]); });
    }
    case Kind::kMap:
      return append_map(out, cell.items());
    case Kind::kStruct:
      return append_each(out, "{}", std::ssize(type.children), [&](std::int64_t i) {
        append_text(out, type.children[i].name);
        append_json(out += ": ", cell.field(i));
      });
    default:
      throw UnfitValue(type.what);
  }
}

}  // namespace mdsio
