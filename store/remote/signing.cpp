#include "store/remote/signing.h"

#include <algorithm>

#include "base/text.h"
#include "format/hash.h"
#include "store/http/dates.h"
#include "store/remote/crypto.h"

namespace mdsio::net {
namespace {

constexpr std::uint64_t kMaxHashedUnderTls = 1 << 20;

std::string hash_body(const Request& request, std::string_view algorithm) {
  const auto hasher = Hasher::create(algorithm);
  request.read_body(0, Range::kToEnd, [&](Bytes bytes) { hasher->update(bytes); });
  return hasher->hex();
}

// TLS already protects the body, so a large one is not read twice just to hash it.
std::string body_hash(const Request& request) {
  const bool skips = request.url.scheme == "https" && request.body_size() > kMaxHashedUnderTls;
  return skips ? "UNSIGNED-PAYLOAD" : hash_body(request, "sha256");
}

std::string canonical_query(const Url& url) {
  Pairs pairs = url.parameters();
  std::ranges::sort(pairs, {}, [](const auto& pair) {
    return std::pair(percent_encode(pair.first), percent_encode(pair.second));
  });
  return encode_form(pairs);
}

// Proxies add, change and drop these.
bool is_unsigned(std::string_view header) {
  return header == "expect" || header == "accept-encoding" || header == "cache-control";
}

}  // namespace

void sign_v4(Request& request, const SignatureDialect& dialect, const Credential& credential,
             std::string_view region, Time time) {
  const std::string stamp = compact_date(time);
  const std::string hash = body_hash(request);
  Headers& headers = request.headers;
  headers["host"] = request.url.host;
  headers[cat(dialect.header_prefix, "date")] = stamp;
  headers[cat(dialect.header_prefix, "content-sha256")] = hash;
  if (!credential.token.empty()) {
    headers[cat(dialect.header_prefix, "security-token")] = credential.token;
  }

  std::string names;
  std::string lines;
  for (const auto& [name, value] : headers) {
    if (is_unsigned(name)) continue;
    names += cat(names.empty() ? "" : ";", name);
    lines += cat(name, ':', trim(value), '\n');
  }
  const std::string canonical =
      cat(request.method, '\n', request.url.path.empty() ? "/" : request.url.path, '\n',
          canonical_query(request.url), '\n', lines, '\n', names, '\n', hash);

  const std::string algorithm = cat(dialect.family, "-HMAC-SHA256");
  const std::string scope = cat(stamp.substr(0, 8), '/', region, '/', dialect.service, '/',
                                lower(dialect.family), "_request");
  std::string key = cat(dialect.family, credential.secret);
  for (std::string_view rest = scope; !rest.empty();) key = hmac_sha256(key, take_until(rest, '/'));
  const std::string text =
      cat(algorithm, '\n', stamp, '\n', scope, '\n', hash_hex("sha256", canonical));
  headers["authorization"] =
      cat(algorithm, " Credential=", credential.id, '/', scope, ", SignedHeaders=", names,
          ", Signature=", to_hex(hmac_sha256(key, text)));
}

void add_content_md5(Request& request) {
  const std::string hex = hash_body(request, "md5");
  std::string digest;
  for (std::size_t at = 0; at < hex.size(); at += 2) {
    digest += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
  }
  request.headers["content-md5"] = base64(digest);
}

std::string shared_key_text(const Request& request, std::string_view account) {
  Headers headers = request.headers;
  if (request.body_size() > 0) headers["content-length"] = cat(request.body_size());
  std::string text = cat(request.method, '\n');
  for (const char* name :
       {"content-encoding", "content-language", "content-length", "content-md5", "content-type",
        "date", "if-modified-since", "if-match", "if-none-match", "if-unmodified-since", "range"}) {
    text += cat(lookup(headers, name), '\n');
  }
  for (const auto& [name, value] : headers) {
    if (name.starts_with("x-ms-")) text += cat(name, ':', value, '\n');
  }
  text += cat('/', account, request.url.path);
  Pairs parameters = request.url.parameters();
  std::ranges::sort(parameters);
  for (const auto& [name, value] : parameters) text += cat('\n', name, ':', value);
  return text;
}

void sign_shared_key(Request& request, std::string_view account, Bytes key) {
  request.headers["authorization"] =
      cat("SharedKey ", account, ':', base64(hmac_sha256(key, shared_key_text(request, account))));
}

}  // namespace mdsio::net
