#include "ingest/json_tokens.h"

#include <algorithm>

namespace mdsio::records {
namespace {

bool is_space(char c) { return c <= ' ' && c >= 0; }
bool is_mark(char c) { return c == ',' || c == ':' || (c | 0x20) == '{' || (c | 0x20) == '}'; }

// npos if the string is not closed.
std::size_t string_size(Bytes text) {
  for (std::size_t end = 0; (end = text.find('"', end + 1)) != Bytes::npos;) {
    const std::size_t backslashes = end - 1 - text.find_last_not_of('\\', end - 1);
    if (backslashes % 2 == 0) return end + 1;
  }
  return Bytes::npos;
}

Bytes take_value(Bytes& text) {
  const Bytes first = take_token(text);
  int depth = 0;
  for (Bytes token = first;; token = take_token(text)) {
    if (token[0] == '{' || token[0] == '[') ++depth;
    if (token[0] == '}' || token[0] == ']') --depth;
    if (depth == 0) return {first.begin(), token.end()};
  }
}

}  // namespace

Bytes take_token(Bytes& text) {
  text.remove_prefix(std::ranges::find_if_not(text, is_space) - text.begin());
  if (text.empty()) return {};
  const auto ends_word = [](char c) { return is_space(c) || is_mark(c); };
  std::size_t size = 1;
  if (text[0] == '"') {
    size = string_size(text);
  } else if (!is_mark(text[0])) {
    size = std::ranges::find_if(text, ends_word) - text.begin();
  }
  return std::exchange(text, text.substr(size)).substr(0, size);
}

void split_object(Bytes object, std::vector<std::pair<Bytes, Bytes>>& members) {
  members.clear();
  while (take_token(object) != "}") {
    const Bytes key = take_token(object);
    if (key == "}") return;
    take_token(object);
    members.emplace_back(key, take_value(object));
  }
}

Bytes without_long_strings(Bytes text, Buffer& out) {
  constexpr std::size_t kLong = 128;
  out.resize(0);
  std::size_t copied = 0;
  for (std::size_t at = 0; text.size() - at > kLong && (at = text.find('"', at)) != Bytes::npos;) {
    const std::size_t size = string_size(text.substr(at));
    if (size == Bytes::npos) break;
    const std::size_t next = text.find_first_not_of(" \t\r\n", at + size);
    if (size > kLong && next != Bytes::npos && text[next] != ':') {
      out.append(text.substr(copied, at + 1 - copied));
      copied = at + size - 1;
    }
    at += size;
  }
  if (copied == 0) return text;
  out.append(text.substr(copied));
  return out.view();
}

std::string respace(Bytes text) {
  std::string out;
  for (Bytes token = take_token(text); !token.empty(); token = take_token(text)) {
    out += token;
    if (token == "," || token == ":") out += ' ';
  }
  return out;
}

}  // namespace mdsio::records
