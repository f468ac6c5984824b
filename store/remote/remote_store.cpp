#include "store/remote/remote_store.h"

#include <utility>

#include "base/text.h"
#include "base/wait.h"
#include "store/access.h"
#include "store/remote/download.h"
#include "store/remote/service_error.h"

namespace mdsio::net {
namespace {

// How often get() restarts if the object is replaced during the download.
constexpr unsigned kMaxRestarts = 10;
// The size in a header is not trusted, so at most this much is reserved in advance.
constexpr std::uint64_t kMaxReserve = 256 << 20;

bool is_refusal(const Response& response) {
  if (response.status != 400) return response.status == 401 || response.status == 403;
  const std::string code = service_error(response).code;
  return code == "ExpiredToken" || code == "InvalidToken" || code == "TokenRefreshRequired" ||
         code == "InvalidTokenId" || code == "InvalidAuthenticationInfo";
}

// Azure has two more answers for a request that lacks credentials.
bool hides_container(const Response& response) {
  if (response.status != 404 && response.status != 409) return false;
  const std::string code = service_error(response).code;
  return code == "ResourceNotFound" || code == "PublicAccessNotPermitted";
}

std::vector<std::string> secrets_of(const Credential& credential) {
  std::vector<std::string> secrets = {credential.secret, credential.token, credential.query};
  for (const auto& [name, value] : Url{.query = credential.query}.parameters()) {
    secrets.push_back(value);
  }
  for (const auto& [name, value] : credential.headers) {
    secrets.insert(secrets.end(), {value, value.substr(value.rfind(' ') + 1)});
  }
  return secrets;
}

// Ends a transfer once the headers have arrived.
class HeadOnly final : public Receiver {
 public:
  void begin(const Response& head) override { partial_ = head.status == 206; }
  bool take(Bytes /*bytes*/) override { return std::exchange(partial_, false); }
  std::uint64_t progress() const override { return 0; }

 private:
  bool partial_ = false;
};

}  // namespace

RemoteStore::RemoteStore(std::string name, Config config, CredentialChain chain)
    : name_(std::move(name)),
      config_(std::move(config)),
      client_(config_.client_options()),
      credentials_(config_, std::move(chain)) {}

std::string RemoteStore::url(std::string_view key) const {
  return key.empty() ? name_ : cat(name_, '/', key);
}

std::optional<Object> RemoteStore::get(std::string_view key, std::uint64_t limit) {
  return get_with(key, limit, {});
}

std::optional<Object> RemoteStore::get_with(std::string_view key, std::uint64_t limit,
                                            const Pairs& query) {
  const auto check_size = [&](std::uint64_t size) {
    if (size <= limit) return;
    throw CorruptData(
        cat(url(key), ": the file has ", format_size(size), "; the limit is ", format_size(limit)));
  };
  for (unsigned restarts = 0;; ++restarts) {
    Buffer data;
    const ReadSink sink = [&](std::uint64_t offset, Bytes bytes) {
      check_size(offset + bytes.size());
      data.append(bytes);
    };
    Download download(url(key), {}, sink, [&](std::uint64_t size) {
      check_size(size);
      data.reserve(std::min(size, kMaxReserve));
    });
    try {
      if (fetch(key, true, download, &query).run().status == 404) return std::nullopt;
      return Object{std::move(data), download.version(), download.info().tag,
                    download.info().modified};
    } catch (const ObjectChanged&) {
      if (restarts == kMaxRestarts) throw;
    }
  }
}

void RemoteStore::read(std::string_view key, Range range, const ReadSink& sink) {
  read_steps(key, range, sink, {}).run();
}

std::optional<ObjectInfo> RemoteStore::stat(std::string_view key) { return stat_steps(key).run(); }

Procedure<std::uint64_t> RemoteStore::read_steps(
    std::string_view key, Range range, const ReadSink& sink,
    const std::function<void(const ObjectInfo&)>& on_object) {
  const Action action{"read", key};
  if (range.length == 0) {  // HTTP cannot ask for no bytes.
    const std::optional<ObjectInfo> info = co_await stat_steps(key);
    if (!info) fail(action, Response{.status = 404});
    if (on_object) on_object(*info);
    co_return 0;
  }
  // Until there are bytes, a retry may still find another object.
  ReadSink describing_sink;
  Download download(url(key), range, describing_sink);
  const auto describe_once = [&] {
    if (on_object && download.progress() == 0 && download.knows_size()) on_object(download.info());
  };
  describing_sink = [&](std::uint64_t offset, Bytes bytes) {
    describe_once();
    sink(offset, bytes);
  };
  const Response response = co_await fetch(key, false, download);
  if (response.status == 404) fail(action, response);
  describe_once();
  co_return download.progress();
}

Procedure<Response> RemoteStore::fetch(std::string_view key, bool fresh, Download& download,
                                       const Pairs* query) {
  check_key(key);
  const Action action{"read", key};
  const MakeRequest make = [&] {
    Request request = locate(key, fresh);
    if (query != nullptr) request.url = request.url.with(*query);
    if (fresh) request.headers["cache-control"] = "no-cache";
    download.set_range(request);
    return request;
  };
  for (;;) {
    Response response = co_await send_steps(action, make, &download);
    if (response.status != 416 && is_missing(action, response)) co_return response;
    if (download.finish(response)) co_return response;
  }
}

Procedure<std::optional<ObjectInfo>> RemoteStore::stat_steps(std::string_view key) {
  check_key(key);
  const Action action{"look up", key};
  const MakeRequest headers = [&] {
    Request request = locate(key, false);
    request.method = "HEAD";
    return request;
  };
  Response response = co_await send_steps(action, headers);
  // A reply to HEAD has no body to explain an error, and some servers and URLs allow only GET.
  const int status = response.status;
  if (status == 400 || status == 403 || status == 405 || status == 501 ||
      (response.ok() && !size_of(response))) {
    HeadOnly head;
    const MakeRequest first_byte = [&] {
      Request request = locate(key, false);
      request.headers["range"] = "bytes=0-0";
      return request;
    };
    response = co_await send_steps(action, first_byte, &head);
  }
  if (response.status != 416 && is_missing(action, response)) co_return std::nullopt;
  if (is_stored_encoded(response, key)) co_return co_await measure_steps(key);
  const auto size = response.status == 416 ? 0 : size_of(response);
  if (!size) fail(action, "the server does not tell the size");
  ObjectInfo info = info_of(response);
  info.key = key;
  info.size = *size;
  co_return info;
}

Procedure<std::optional<ObjectInfo>> RemoteStore::measure_steps(std::string_view key) {
  const ReadSink discard = [](std::uint64_t /*offset*/, Bytes /*bytes*/) {};
  Download download(url(key), {}, discard);
  const Response response = co_await fetch(key, false, download);
  if (response.status == 404) co_return std::nullopt;
  ObjectInfo info = download.info();
  info.key = key;
  info.size = download.progress();
  co_return info;
}

std::optional<Version> RemoteStore::create(std::string_view /*key*/, const Payload& /*data*/) {
  check_writable(false);
  return std::nullopt;
}

std::optional<Version> RemoteStore::replace(std::string_view key, Bytes data,
                                            const Version& /*expected*/) {
  return create(key, BytesPayload(data));
}

void RemoteStore::remove(std::string_view /*key*/) { check_writable(false); }

void RemoteStore::check_writable(bool /*creating*/) {
  throw AccessDenied(cat(name_,
                         ": cannot write: this kind of URL is read-only. Write to a folder, "
                         "s3://, gs:// or azure://"));
}

void RemoteStore::sign(Request& request, const Credential& credential) {
  for (const auto& [name, value] : credential.headers) request.headers[name] = value;
  if (!credential.token.empty()) request.headers["authorization"] = "Bearer " + credential.token;
  // After a redirect the query may be there already.
  std::string& query = request.url.query;
  if (query.find(credential.query) == std::string::npos) {
    query += cat(query.empty() ? "" : "&", credential.query);
  }
}

Procedure<Response> RemoteStore::send_steps(const Client& client, Action action,
                                            const MakeRequest& make, Receiver* receiver) {
  // The form of a request may depend on the kind of credential.
  if (!credentials_.latest()) co_await credential_steps();
  Signature signature;
  Call call{.subject = cat(printable(url(action.key)), ": cannot ", action.verb),
            .receiver = receiver};
  call.make = [&] {
    Request request = make();
    request.headers["accept-encoding"] = "identity";
    return request;
  };
  call.sign = [&](const Request& request) { return sign_steps(request, signature); };
  call.decide_retry = [&](const Request& request, const Response& response) {
    return retry_steps(request, response, signature);
  };
  co_return co_await client.send(call);
}

Procedure<Request> RemoteStore::sign_steps(const Request& plain, Signature& signature) {
  signature.used = co_await credential_steps();
  Request request = plain;
  sign(request, *signature.used);
  co_return request;
}

Procedure<RetryDecision> RemoteStore::retry_steps(const Request& request, const Response& response,
                                                  Signature& signature) {
  const RetryDecision decision = decide_retry(request, response);
  if (decision != RetryDecision::kByStatus || request.presigned ||
      !(is_refusal(response) || (signature.used->empty() && hides_container(response))) ||
      std::exchange(signature.renewed, true)) {
    co_return decision;
  }
  // The credential may have been revoked or rotated before its expiry.
  bool found_another = false;
  const Step renew{Step::Work([&] { found_another = credentials_.renew(signature.used); })};
  co_await renew;
  co_return found_another ? RetryDecision::kRetryNow : RetryDecision::kByStatus;
}

Response RemoteStore::require(Action action, const MakeRequest& make) {
  Response response = send(action, make);
  if (!response.ok()) fail(action, response);
  return response;
}

void RemoteStore::clean_up(const MakeRequest& make) noexcept {
  try {
    const StopScope unstoppable({});
    ClientOptions options = client_.options();
    options.timeout = std::min(options.timeout, Milliseconds(3'000));
    options.retries = 3;
    send_steps(Client(options), {"clear up", {}}, make, nullptr).run();
  } catch (...) {
    // Ignored: the caller reports the error that made the clean-up necessary.
  }
}

void RemoteStore::fail(Action action, const Response& response) {
  const auto used = latest_credential();
  std::string message =
      cat(printable(url(action.key)), ": cannot ", action.verb, ": ",
          response.status == 404 ? "not found: " : "", describe(response, secrets_of(*used)));
  const bool refused = is_refusal(response);
  if (refused || (used->empty() && hides_container(response))) {
    message += used->empty() ? cat(". No credentials were sent: ", used->source)
                             : cat(". The credentials came from ", used->source);
  }
  if (const std::string more = advice(response); !more.empty()) message += cat(". ", more);
  if (refused) throw AccessDenied(message);
  if (response.status == 404) throw NotFound(message);
  if (response.status == 429) throw Throttled(message);
  if (response.status == 400 || response.status == 501) throw Unsupported(message);
  throw StoreError(message);
}

void RemoteStore::fail(Action action, std::string_view cause) const {
  throw StoreError(cat(printable(url(action.key)), ": cannot ", action.verb, ": ", cause));
}

bool RemoteStore::is_missing(Action action, const Response& response) {
  if (response.ok()) return false;
  // A missing bucket is a mistake in the URL, not an empty folder.
  const std::string code = service_error(response).code;
  if (response.status != 404 || code == "NoSuchBucket" || code == "ContainerNotFound" ||
      code == "ResourceNotFound" || code == "RepoNotFound" || code == "RevisionNotFound") {
    fail(action, response);
  }
  return true;
}

std::shared_ptr<const Credential> RemoteStore::credential() {
  try {
    return credentials_.get();
  } catch (const AccessDenied& error) {
    throw AccessDenied(cat(name_, ": ", error.what()));
  } catch (const StoreError& error) {
    throw StoreError(cat(name_, ": ", error.what()));
  }
}

Procedure<std::shared_ptr<const Credential>> RemoteStore::credential_steps() {
  std::shared_ptr<const Credential> found = credentials_.get_if_ready();
  if (!found) {
    const Step find{Step::Work([&] { found = credential(); })};
    co_await find;
  }
  co_return found;
}

std::shared_ptr<const Credential> RemoteStore::latest_credential() {
  const auto latest = credentials_.latest();
  return latest ? latest : credential();
}

void RemoteStore::check_key(std::string_view key) const {
  if (!is_safe_key(key))
    throw InvalidArgument(cat(name_, ": ", quote(key), " is outside the folder"));
}

}  // namespace mdsio::net
