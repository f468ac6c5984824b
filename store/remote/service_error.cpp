#include "store/remote/service_error.h"

#include "base/text.h"
#include "store/http/client.h"
#include "store/http/document.h"

namespace mdsio::net {
namespace {

constexpr std::size_t kMaxMessage = 400;
// Redacting a shorter string would garble the message, and it cannot be a real secret.
constexpr std::size_t kMinSecret = 6;

void redact(std::string& text, std::string_view secret) {
  if (secret.size() < kMinSecret) return;
  for (std::size_t at = 0; (at = text.find(secret, at)) != std::string::npos; at += 3) {
    text.replace(at, secret.size(), "***");
  }
}

}  // namespace

ServiceError service_error(const Response& response) {
  const Node body = parse_document(response.body);
  const Node& xml = body["Error"] ? body["Error"] : body["ErrorResponse"]["Error"];
  if (xml) return {xml["Code"].text, xml["Message"].text};
  const Node& json = body["error"];
  if (!json.children.empty()) return {json["errors"][""]["reason"].text, json["message"].text};
  if (body["error_description"]) return {json.text, body["error_description"].text};
  return {response.header("x-ms-error-code") + response.header("x-error-code"),
          json ? json.text : response.header("x-error-message")};
}

std::string describe(const Response& response, const std::vector<std::string>& secrets) {
  const auto [code, message] = service_error(response);
  std::string text = cat("HTTP ", response.status, code.empty() ? "" : " ", code);
  // Further lines hold request ids, or the request itself.
  const std::string_view line =
      trim(std::string_view(message).substr(0, message.find('\n')), " .\r");
  if (!line.empty()) text += cat(": ", line);
  for (const std::string& secret : secrets) {
    redact(text, secret);
    redact(text, percent_encode(secret));
  }
  return printable(text.substr(0, kMaxMessage)) + after_attempts(response.attempts);
}

}  // namespace mdsio::net
