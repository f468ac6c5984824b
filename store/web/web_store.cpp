// A folder on any HTTP server, read-only.
#include "base/text.h"
#include "store/remote/backends.h"
#include "store/remote/crypto.h"
#include "store/remote/remote_store.h"

namespace mdsio::net {
namespace {

// Lines of "Name: value".
Headers parse_headers(std::string_view text) {
  Headers headers;
  while (!text.empty()) {
    std::string_view line = trim(take_until(text, '\n'));
    if (line.empty()) continue;
    const bool has_colon = line.find(':') != std::string_view::npos;
    const std::string name = lower(trim(take_until(line, ':')));
    if (!has_colon || name.empty() || percent_encode(name) != name) {
      throw InvalidArgument("the setting headers must hold lines of \"Name: value\"");
    }
    headers[name] = trim(line);
  }
  return headers;
}

// The URL's password and query count as credentials, so that they reach no other host or message.
CredentialChain web_credentials(const Url& url) {
  Credential in_url{.query = url.query};
  if (!url.login.empty()) {
    const bool has_password = url.login.find(':') != std::string::npos;
    in_url.headers["authorization"] =
        "Basic " + base64(percent_decode(url.login) + (has_password ? "" : ":"));
  }
  const auto from_settings = [in_url](const Settings& settings) {
    Credential credential{.token = lookup(settings, "token"),
                          .headers = parse_headers(lookup(settings, "headers"))};
    if (credential.empty()) return credential;
    credential.query = in_url.query;
    credential.headers.insert(in_url.headers.begin(), in_url.headers.end());
    return credential;
  };
  const CredentialSource source{"the URL", [in_url](const Config& /*config*/) { return in_url; }};
  return {from_settings, [source](const Config& /*config*/) { return std::vector{source}; }};
}

class WebStore final : public RemoteStore {
 public:
  WebStore(const Url& url, Config config)
      : RemoteStore(url.origin() + url.path, std::move(config), web_credentials(url)),
        folder_{.scheme = url.scheme, .host = url.host, .path = url.path} {}

  std::vector<ObjectInfo> list(std::string_view /*prefix*/) override {
    throw Unsupported(cat(url(), ": cannot list: a web server has no listing of its files"));
  }

 private:
  Request locate(std::string_view key, bool /*fresh*/) override { return {.url = folder_ / key}; }

  Url folder_;
};

}  // namespace

std::shared_ptr<Store> open_web(std::string_view scheme, std::string_view place,
                                const StorageOptions& options) {
  auto url = Url::parse(cat(scheme, "://", place));
  if (!url) {
    throw InvalidArgument(cat("the URL must look like ", scheme,
                              "://host/folder; in a password, "
                              "write \"/\", \"?\" and \"#\" as %2F, %3F and %23"));
  }
  while (url->path.ends_with('/')) url->path.pop_back();
  return std::make_shared<WebStore>(*url, Config(scheme, options, {}, {"headers", "token"}));
}

}  // namespace mdsio::net
