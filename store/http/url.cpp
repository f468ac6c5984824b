#include "store/http/url.h"

#include <curl/curl.h>

#include <algorithm>
#include <charconv>
#include <memory>

#include "base/text.h"
#include "format/number.h"

namespace mdsio::net {
namespace {

// The punctuation that needs no escaping in a path or query.
constexpr std::string_view kUrlPunctuation = "%/?:@!$&'()*+,;=";

bool is_alphanumeric(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

}  // namespace

std::optional<Url> Url::parse(std::string_view text) {
  Url url;
  url.scheme = lower(take_until(text, ':'));
  if ((url.scheme != "http" && url.scheme != "https") || !text.starts_with("//")) return {};
  text.remove_prefix(2);
  text = take_until(text, '#');
  const std::string_view place = take_until(text, '?');
  url.query = percent_encode(text, kUrlPunctuation);
  std::string_view host = place.substr(0, place.find('/'));
  url.path = percent_encode(place.substr(host.size()), kUrlPunctuation);
  if (const std::size_t at = host.rfind('@'); at != std::string_view::npos) {
    url.login = host.substr(0, at);
    host.remove_prefix(at + 1);
  }
  if (host.empty() || percent_encode(host, ":[]") != host) return {};
  // An invalid port may be the start of a password with a "/" in it, which must not reach a
  // message.
  if (const std::size_t colon = host.rfind(':'); colon != host.npos && !host.ends_with(']')) {
    const auto port = parse_unsigned(host.substr(colon + 1));
    if (!port || *port > 65535) return {};
    if (*port == (url.scheme == "http" ? 80 : 443)) host = host.substr(0, colon);
  }
  url.host = lower(host);
  return url;
}

std::optional<Url> Url::resolve(const std::string& location) const {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  char* joined = nullptr;
  if (curl_url_set(url.get(), CURLUPART_URL, text().c_str(), 0) != CURLUE_OK ||
      curl_url_set(url.get(), CURLUPART_URL, location.c_str(), CURLU_ALLOW_SPACE) != CURLUE_OK ||
      curl_url_get(url.get(), CURLUPART_URL, &joined, 0) != CURLUE_OK) {
    return {};
  }
  const std::unique_ptr<char, decltype(&curl_free)> owner(joined, curl_free);
  return parse(joined);
}

Url Url::operator/(std::string_view key) const {
  Url url = *this;
  if (!path.ends_with('/')) url.path += '/';
  url.path += percent_encode(key, "/");
  return url;
}

Url Url::with(const Pairs& parameters) const {
  Url url = *this;
  if (!query.empty() && !parameters.empty()) url.query += '&';
  url.query += encode_form(parameters);
  return url;
}

Pairs Url::parameters() const {
  Pairs pairs;
  for (std::string_view rest = query; !rest.empty();) {
    std::string_view value = take_until(rest, '&');
    const std::string_view name = take_until(value, '=');
    pairs.emplace_back(percent_decode(name), percent_decode(value));
  }
  return pairs;
}

std::string Url::text() const {
  return cat(origin(), path.empty() ? "/" : path, query.empty() ? "" : "?", query);
}

std::string percent_encode(std::string_view text, std::string_view keep) {
  std::string out;
  for (const char c : text) {
    if (is_alphanumeric(c) || c == '-' || c == '.' || c == '_' || c == '~' ||
        keep.find(c) != std::string_view::npos) {
      out += c;
    } else {
      constexpr std::string_view kDigits = "0123456789ABCDEF";
      out += {'%', kDigits[(c >> 4) & 15], kDigits[c & 15]};
    }
  }
  return out;
}

std::string percent_decode(std::string_view text) {
  std::string out;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char* digits = text.data() + at + 1;
    unsigned char byte = 0;
    if (text[at] == '%' && text.size() - at > 2 &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      out += static_cast<char>(byte);
      at += 2;
    } else {
      out += text[at];
    }
  }
  return out;
}

std::string encode_form(const Pairs& pairs) {
  std::string out;
  for (const auto& [name, value] : pairs) {
    out += cat(out.empty() ? "" : "&", percent_encode(name), '=', percent_encode(value));
  }
  return out;
}

std::string lower(std::string_view text) {
  std::string out(text);
  for (char& c : out) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return out;
}

std::string_view trim(std::string_view text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view front = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(front.size() + 1, text.size()));
  return front;
}

std::optional<std::uint64_t> parse_unsigned(std::string_view text) {
  return parse_exactly<std::uint64_t>(text);
}

bool is_label(std::string_view text) {
  return !text.empty() &&
         std::ranges::all_of(text, [](char c) { return is_alphanumeric(c) || c == '-'; });
}

}  // namespace mdsio::net
