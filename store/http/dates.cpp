#include "store/http/dates.h"

#include <curl/curl.h>

#include <array>
#include <ctime>

#include "base/fork_shield.h"
#include "base/text.h"
#include "store/http/url.h"

namespace mdsio::net {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr std::uint64_t kYear10000 = 253'402'300'800;

// Takes ".123456" off the front of `text`.
milliseconds take_fraction(std::string_view& text) {
  if (!text.starts_with('.')) return {};
  const std::size_t end = std::min(text.find_first_not_of("0123456789", 1), text.size());
  const std::string digits = cat(text.substr(1, end - 1), "000").substr(0, 3);
  text.remove_prefix(end);
  return milliseconds(*parse_unsigned(digits));
}

std::optional<Time> parse_iso(const std::string& text) {
  const ForkShield shield;
  std::tm fields{};
  const char* end = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &fields);
  if (end == nullptr) end = ::strptime(text.c_str(), "%Y-%m-%d %H:%M:%S", &fields);
  if (end == nullptr) return {};
  std::string_view zone = end;
  const Time time = Time(seconds(::timegm(&fields))) + take_fraction(zone);
  if (zone.empty() || zone == "Z" || zone == "UTC") return time;
  std::tm offset{};
  if (::strptime(zone.data(), "%z", &offset) == nullptr) return {};
  return time - seconds(offset.tm_gmtoff);
}

std::tm split(Time time) {
  const std::time_t count = std::chrono::floor<seconds>(time).time_since_epoch().count();
  std::tm fields{};
  const ForkShield shield;
  ::gmtime_r(&count, &fields);
  return fields;
}

std::string format(const std::tm& fields, const char* pattern) {
  std::array<char, 32> text{};
  const ForkShield shield;
  return {text.data(), std::strftime(text.data(), text.size(), pattern, &fields)};
}

}  // namespace

std::optional<Time> parse_time(std::string_view text) {
  if (const auto count = parse_unsigned(text.substr(0, text.find('.')))) {
    if (*count >= kYear10000) return {};
    return Time(seconds(*count));
  }
  const std::string terminated(text);
  if (const auto time = parse_iso(terminated)) return time;
  const std::time_t count = curl_getdate(terminated.c_str(), nullptr);
  if (count < 0) return {};
  return Time(seconds(count));
}

std::string http_date(Time time) {
  constexpr std::string_view kDays = "SunMonTueWedThuFriSat";
  constexpr std::string_view kMonths = "JanFebMarAprMayJunJulAugSepOctNovDec";
  const std::tm fields = split(time);
  return cat(kDays.substr(3 * fields.tm_wday, 3), format(fields, ", %d "),
             kMonths.substr(3 * fields.tm_mon, 3), format(fields, " %Y %H:%M:%S GMT"));
}

std::string iso_date(Time time) { return format(split(time), "%FT%TZ"); }
std::string compact_date(Time time) { return format(split(time), "%Y%m%dT%H%M%SZ"); }

}  // namespace mdsio::net
