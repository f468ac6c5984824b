#include "store/remote/credentials.h"

#include <fcntl.h>

#include <algorithm>
#include <tuple>

#include "base/file.h"
#include "base/text.h"
#include "base/wait.h"
#include "store/access.h"
#include "store/http/dates.h"
#include "store/remote/bounded_wait.h"
#include "store/remote/metadata.h"
#include "store/remote/service_error.h"

namespace mdsio::net {
namespace {

using namespace std::chrono_literals;

constexpr Milliseconds kRenewAhead = 5min;
constexpr Milliseconds kRenewAgain = 10s;
// A look-up may ask several services in turn, and each may take the whole timeout.
constexpr int kTimeoutsInLookUp = 5;
constexpr std::size_t kMaxFileSize = 4 << 20;

std::optional<Time> expiry(const std::string& at, const std::string& in) {
  // parse_time() reads a number as seconds since 1970, which gives the duration.
  if (const auto span = parse_time(in)) return now() + span->time_since_epoch();
  return parse_time(at);
}

Time renewal_time(const Credential& credential) {
  if (!credential.expires) return Time::max();
  return *credential.expires - std::min(kRenewAhead, (*credential.expires - now()) / 2);
}

bool is_live(const std::shared_ptr<const Credential>& credential) {
  return credential && (!credential->expires || now() < *credential->expires);
}

auto secret_fields(const Credential& c) {
  return std::tie(c.id, c.secret, c.token, c.query, c.headers);
}

// A metadata service that is not ready is waited for only once credentials turn out to be needed,
// so a public bucket is read without that delay. Meanwhile no later source stands in for it.
Credential find_in(const CredentialSource& source, const Config& config,
                   const std::shared_ptr<const Credential>& previous) {
  const bool renews = previous && !previous->empty() && previous->source == source.name;
  const bool is_needed =
      renews ? !is_live(previous) : !source.is_metadata || (previous && previous->is_provisional);
  std::optional<BoundedWait> wait;
  for (;;) {
    try {
      return source.find(config);
    } catch (const MetadataUnavailable& error) {
      if (!wait) wait.emplace(cat(source.name, ": ", error.what()), error.retry_until);
      const bool may_be_starting = wait->may_go_on();
      if (!may_be_starting || !is_needed) {
        if (renews || !source.is_metadata) throw;
        return {.source = error.what(), .is_provisional = may_be_starting};
      }
    }
    sleep_interruptibly(250ms);
  }
}

}  // namespace

CredentialCache::CredentialCache(const Config& config, CredentialChain chain)
    : config_(config),
      chain_(std::move(chain)),
      anonymous_(config.flag("anonymous")),
      given_(chain_.from_settings(config.settings())) {
  given_.source = "storage_options";
}

std::shared_ptr<const Credential> CredentialCache::get() {
  std::optional<BoundedWait> wait;
  for (;;) {
    auto lock = lock_against_fork();
    if (is_ready()) return current_;
    if (!is_being_renewed()) {
      renewing_.emplace();
      lock.unlock();
      return refresh();
    }
    lock.unlock();
    if (!wait) {
      wait.emplace(
          "the credentials that another thread is looking up",
          BoundedWait::Clock::now() + kTimeoutsInLookUp * config_.client_options().timeout);
    }
    if (!wait->may_go_on()) {
      throw StoreError(cat(
          "timed out waiting for another thread to ",
          config_.has_callback() ? "return from the credentials callback" : "find credentials"));
    }
    blocking([] { sleep_interruptibly(2ms); });
  }
}

std::shared_ptr<const Credential> CredentialCache::get_if_ready() const {
  const auto lock = lock_against_fork();
  return is_ready() ? current_ : nullptr;
}

std::shared_ptr<const Credential> CredentialCache::latest() const {
  const auto lock = lock_against_fork();
  return current_;
}

bool CredentialCache::is_ready() const {
  if (current_ && now() < renew_at_) return true;
  return is_being_renewed() && is_live(current_) && renew_at_ != Time();
}

// If the renewal fails or finds nothing, a credential that has not expired stays in use.
std::shared_ptr<const Credential> CredentialCache::refresh() {
  std::shared_ptr<const Credential> found;
  std::exception_ptr failure;
  bool transient = false;
  try {
    found = std::make_shared<const Credential>(find(latest()));
    transient = found->empty();
  } catch (const StoreError&) {
    failure = std::current_exception();
    transient = true;
  } catch (...) {
    failure = std::current_exception();
  }
  const auto lock = lock_against_fork();
  renewing_.reset();
  if (transient && is_live(current_) && current_->expires) {
    renew_at_ = std::min(now() + kRenewAgain, *current_->expires);
    return current_;
  }
  if (failure) std::rethrow_exception(failure);
  renew_at_ = renewal_time(*found);
  return current_ = found;
}

bool CredentialCache::renew(const std::shared_ptr<const Credential>& refused) {
  if (const auto lock = lock_against_fork(); current_ == refused) renew_at_ = Time();
  return secret_fields(*get()) != secret_fields(*refused);
}

Credential CredentialCache::find(const std::shared_ptr<const Credential>& previous) const {
  if (anonymous_) return {.source = "anonymous is set"};
  if (config_.has_callback()) {
    const Settings answer = config_.call_back();
    Credential credential = chain_.from_settings(answer);
    if (credential.empty()) throw AccessDenied("the credentials callback returned none");
    const std::string at = lookup(answer, "expires_at");
    const std::string in = lookup(answer, "expires_in");
    credential.expires = expiry(at, in);
    if (!credential.expires && !(at + in).empty()) {
      throw InvalidArgument(cat("the credentials callback gave ", quote(at + in),
                                " as the expiry, which is neither seconds nor an ISO 8601 time"));
    }
    credential.source = "the credentials callback";
    return credential;
  }
  if (!given_.empty()) return given_;
  std::string tried = "tried storage_options";
  for (const CredentialSource& source : chain_.sources(config_)) {
    Credential credential;
    try {
      credential = find_in(source, config_, previous);
    } catch (const AccessDenied& error) {
      throw AccessDenied(cat("no credentials from ", source.name, ": ", error.what()));
    } catch (const StoreError& error) {
      throw StoreError(cat("no credentials from ", source.name, ": ", error.what()));
    }
    const std::string reason = std::exchange(credential.source, source.name);
    if (!credential.empty()) return credential;
    tried += cat(", ", source.name, reason.empty() ? "" : cat(" (", reason, ')'));
    if (credential.is_provisional) return {.source = tried, .is_provisional = true};
  }
  return {.source = tried};
}

Credential key_pair(std::string id, std::string secret, std::string_view id_name,
                    std::string_view secret_name) {
  if (id.empty() != secret.empty()) {
    throw AccessDenied(cat(id.empty() ? secret_name : id_name, " is set, but ",
                           id.empty() ? id_name : secret_name, " is not"));
  }
  return {.id = std::move(id), .secret = std::move(secret)};
}

Credential bearer_token(const Node& reply) {
  if (reply["access_token"].text.empty()) throw AccessDenied("the reply holds no access token");
  return {.token = reply["access_token"].text,
          .expires = expiry(reply["expires_on"].text, reply["expires_in"].text)};
}

Request form_request(Url url, const Pairs& fields) {
  return {.method = "POST",
          .url = std::move(url),
          .headers = {{"content-type", "application/x-www-form-urlencoded"}},
          .text = encode_form(fields)};
}

std::string ask_service(const ClientOptions& options, const Request& request) {
  Response response = Client(options)
                          .send({.subject = request.url.origin(), .make = [&] { return request; }})
                          .run();
  if (response.ok()) return std::move(response.body);
  std::vector<std::string> secrets = {lookup(request.headers, "authorization")};
  for (const auto& [name, value] : Url{.query = request.text}.parameters()) {
    const std::string key = lower(name);
    if (key.ends_with("secret") || key.ends_with("token") || key.ends_with("assertion")) {
      secrets.push_back(value);
    }
  }
  const std::string message = cat(request.url.origin(), " answers ", describe(response, secrets));
  if (response.status >= 500 || response.status == 429) throw StoreError(message);
  throw AccessDenied(message);
}

std::optional<std::string> read_text_file(const std::string& path) {
  if (std::error_code error; !std::filesystem::exists(path, error)) return {};
  const File file(path, O_RDONLY | O_NONBLOCK);
  if (file.size() > kMaxFileSize) throw AccessDenied(cat(path, " is too large for its purpose"));
  std::string text(file.size(), '\0');
  text.resize(file.read_at(0, text));
  return std::string(trim(std::string_view(text).substr(bom_size(text))));
}

std::string read_named_file(const std::string& path) {
  // Some people put a key itself where its path belongs, so only what looks like a path is shown.
  const bool is_path = path.size() < 256 && path.find_first_of("{\n") == std::string::npos;
  auto text = read_text_file(path);
  if (!text) throw AccessDenied(is_path ? cat(quote(path), " does not exist") : "it is no path");
  return std::move(*text);
}

}  // namespace mdsio::net
