#include "store/http/transfer.h"

#include <curl/curl.h>
#include <unistd.h>

#include <array>

#include "base/text.h"
#include "format/openssl_call.h"
#include "store/http/event_loop.h"

namespace mdsio::net {
namespace {

using Clock = std::chrono::steady_clock;
using Failure = TransferResult::Failure;
using HeaderList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

// Each running transfer has a buffer, and a process may run hundreds.
constexpr long kBufferSize = 256 << 10;
constexpr long kUploadBufferSize = 512 << 10;
// The limit for a reply that is kept in memory. The largest are pages of a listing.
constexpr std::size_t kMaxBody = 64 << 20;
constexpr std::size_t kMaxErrorBody = 64 << 10;
constexpr std::size_t kMaxHeaderBytes = 1 << 20;

// libcurl's built-in CA path is that of the system it was built on. In a wheel or a conda package
// it may not exist here.
const char* system_ca_file() {
  const char* built_in = curl_version_info(CURLVERSION_NOW)->cainfo;
  if (built_in != nullptr && ::access(built_in, R_OK) == 0) return built_in;
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (::access(path, R_OK) == 0) return path;
  }
  return nullptr;
}

Failure classify(CURLcode code) {
  switch (code) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_SSL_CONNECT_ERROR:
      return Failure::kUnreachable;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_OUT_OF_MEMORY:
      return Failure::kPermanent;
    default:
      return Failure::kBroken;
  }
}

class CurlTransfer final : public Transfer, public std::enable_shared_from_this<CurlTransfer> {
 public:
  CurlTransfer(const Request& request, const Route& route, Milliseconds stall_timeout, bool streams)
      : stall_timeout_(stall_timeout), streams_(streams), body_size_(request.body_size()) {
    if (!easy_) throw std::bad_alloc();
    set(CURLOPT_URL, request.url.text().c_str());
    set(CURLOPT_PATH_AS_IS, 1L);
    set(CURLOPT_USERAGENT, "mdsio");
    // One connection for each transfer is faster than streams that share one.
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    // Keeps libcurl from changing the process's signal handlers. It sends with MSG_NOSIGNAL.
    set(CURLOPT_NOSIGNAL, 1L);
    // Lets a transfer end while a name is still being looked up.
    set(CURLOPT_QUICK_EXIT, 1L);
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_BUFFERSIZE, kBufferSize);
    set(CURLOPT_ERRORBUFFER, error_.data());
    set(CURLOPT_HEADERFUNCTION, callback<&CurlTransfer::on_header>);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, callback<&CurlTransfer::on_body>);
    set(CURLOPT_WRITEDATA, this);
    set_route(request, route);
    set_method(request);
    set_headers(request);
  }

  void start(std::shared_ptr<TransferHandler> handler) override {
    handler_ = std::move(handler);
    if (!loop_.add(easy_.get(),
                   [self = shared_from_this()](CURLcode code) { self->finish(code); })) {
      return end(Failure::kPermanent, "libcurl is out of memory or file descriptors");
    }
    last_progress_ = Clock::now();
    watch_for_stall();
  }

  void resume() override {
    if (!handler_ || !std::exchange(paused_, false)) return;
    last_progress_ = Clock::now();
    // This passes on the bytes that libcurl has held back, which may end the transfer.
    const CURLcode code = curl_easy_pause(easy_.get(), CURLPAUSE_CONT);
    if (code != CURLE_OK) finish(code);
  }

  void cancel() override {
    if (!handler_) return;
    const OpenSslCall call;
    loop_.remove(easy_.get());
    easy_.reset();
    stall_timer_.cancel();
    handler_.reset();
  }

 private:
  // No exception may pass through libcurl.
  template <std::size_t (CurlTransfer::*kMethod)(char*, std::size_t)>
  static std::size_t callback(char* data, std::size_t size, std::size_t count, void* user) {
    auto& self = *static_cast<CurlTransfer*>(user);
    try {
      const std::size_t result = (self.*kMethod)(data, size * count);
      self.last_progress_ = Clock::now();
      return result;
    } catch (...) {
      self.exception_ = std::current_exception();
      return CURL_READFUNC_ABORT;  // Also aborts a write, as it is not the byte count.
    }
  }

  template <class T>
  void set(CURLoption option, T value) {
    curl_easy_setopt(easy_.get(), option, value);
  }

  void set_route(const Request& request, const Route& route) {
    if (route.direct) set(CURLOPT_NOPROXY, "*");
    set(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(route.connect_limit.count()));
    const char* const system = system_ca_file();
    set(CURLOPT_PROXY_CAINFO, system);
    if (request.url.scheme != "https") return;
    const bool chosen = !route.ca_file.empty() || !route.ca_folder.empty();
    const auto or_null = [](const std::string& s) { return s.empty() ? nullptr : s.c_str(); };
    const char* const file = chosen ? or_null(route.ca_file) : system;
    has_certificates_ = file != nullptr;
    set(CURLOPT_CAINFO, file);
    if (chosen) set(CURLOPT_CAPATH, or_null(route.ca_folder));
  }

  void set_method(const Request& request) {
    if (request.method == "HEAD") return set(CURLOPT_NOBODY, 1L);
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
    if (request.method != "PUT" && request.method != "POST") return;
    set(CURLOPT_UPLOAD, 1L);
    set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(body_size_));
    set(CURLOPT_UPLOAD_BUFFERSIZE, kUploadBufferSize);
    set(CURLOPT_READFUNCTION, callback<&CurlTransfer::on_upload>);
    set(CURLOPT_READDATA, this);
    // libcurl starts again by itself when a reused connection turns out to be dead.
    set(
        CURLOPT_SEEKFUNCTION, +[](void* user, curl_off_t offset, int /*origin*/) {
          static_cast<CurlTransfer*>(user)->sent_ = offset;
          return CURL_SEEKFUNC_OK;
        });
    set(CURLOPT_SEEKDATA, this);
  }

  void set_headers(const Request& request) {
    Headers headers = request.headers;
    headers.try_emplace("expect");  // An empty value removes libcurl's own.
    for (const auto& [name, value] : headers) {
      const std::string line = cat(name, ": ", value);
      if (line.find_first_of(std::string_view("\r\n\0", 3)) != std::string::npos) {
        throw InvalidArgument(cat("the header ", quote(name), " holds a line break or a NUL"));
      }
      curl_slist* longer = curl_slist_append(header_list_.get(), line.c_str());
      if (longer == nullptr) throw std::bad_alloc();
      if (!header_list_) header_list_.reset(longer);
    }
    set(CURLOPT_HTTPHEADER, header_list_.get());
  }

  // The timer is not moved for every byte: when it fires, it looks at what has happened since.
  void watch_for_stall() {
    stall_timer_.expires_at(last_progress_ + stall_timeout_);
    stall_timer_.async_wait([this, self = shared_from_this()](const boost::system::error_code&) {
      if (!handler_) return;
      if (paused_) last_progress_ = Clock::now();
      if (Clock::now() - last_progress_ >= stall_timeout_) return end(Failure::kStalled, {});
      watch_for_stall();
    });
  }

  std::size_t on_upload(char* out, std::size_t room) {
    if (sent_ >= body_size_) return 0;
    const std::size_t count = handler_->on_upload(sent_, {out, room});
    sent_ += count;
    if (count > 0) return count;
    paused_ = true;
    return CURL_READFUNC_PAUSE;
  }

  std::size_t on_header(char* data, std::size_t size) {
    header_bytes_ += size;
    if (header_bytes_ > kMaxHeaderBytes) return too_long();
    if (has_head_) return size;  // A trailer.
    std::string_view line = trim({data, size});
    if (line.starts_with("HTTP/")) {
      take_until(line, ' ');
      response_ = {.status = static_cast<int>(parse_unsigned(line.substr(0, 3)).value_or(0))};
    } else if (!line.empty()) {
      const std::string name = lower(take_until(line, ':'));
      response_.headers[name] = trim(line);
    } else if (response_.status >= 200) {
      has_head_ = true;
      if (streaming()) handler_->on_head(response_);
    }
    return size;
  }

  std::size_t on_body(char* data, std::size_t size) {
    if (streaming()) {
      const TransferHandler::Flow flow = handler_->on_body({data, size});
      if (flow == TransferHandler::Flow::kPause) {
        paused_ = true;
        return CURL_WRITEFUNC_PAUSE;
      }
      stopped_early_ = flow == TransferHandler::Flow::kStop;
    } else {
      response_.body.append(data, size);
      if (response_.body.size() > kMaxBody) return too_long();
      stopped_early_ = !response_.ok() && response_.body.size() > kMaxErrorBody;
    }
    return stopped_early_ ? 0 : size;
  }

  std::size_t too_long() {
    too_long_ = true;
    return 0;
  }

  bool streaming() const { return streams_ && response_.ok(); }

  void finish(CURLcode code) {
    if (too_long_) return end(Failure::kPermanent, "the reply is far too long");
    if (stopped_early_ || (code == CURLE_OK && has_head_)) return end(Failure::kNone, {});
    if (code == CURLE_OK) return end(Failure::kBroken, "the reply ended within its headers");
    // A server that refuses an upload may hang up while we are still sending.
    if (has_head_ && response_.status >= 400 && sent_ < body_size_) {
      return end(Failure::kNone, {});
    }
    std::string cause = printable(error_[0] != '\0' ? error_.data() : curl_easy_strerror(code));
    if (code == CURLE_SSL_CACERT_BADFILE && !has_certificates_) {
      cause =
          "there are no certificates to trust; install ca-certificates, or set ca_bundle to a "
          "file, or to a folder after `openssl rehash`";
    }
    if (code == CURLE_PEER_FAILED_VERIFICATION) cause += "; to trust a private CA, set ca_bundle";
    if (cause.ends_with("wrong version number")) cause += "; the server may need http://";
    end(classify(code), std::move(cause));
  }

  void end(Failure failure, std::string cause) {
    const auto handler = handler_;
    cancel();
    handler->on_end({failure, std::move(cause), std::move(response_)}, std::move(exception_));
  }

  EventLoop& loop_ = EventLoop::get();
  const Milliseconds stall_timeout_;
  const bool streams_;
  const std::uint64_t body_size_;
  bool has_certificates_ = true;
  std::shared_ptr<TransferHandler> handler_;  // Set from the start to the end.
  Response response_;
  std::exception_ptr exception_;
  boost::asio::steady_timer stall_timer_{loop_.context()};
  Clock::time_point last_progress_;
  std::uint64_t sent_ = 0;
  std::size_t header_bytes_ = 0;
  bool has_head_ = false;
  bool paused_ = false;
  bool stopped_early_ = false;
  bool too_long_ = false;
  std::array<char, CURL_ERROR_SIZE> error_{};
  HeaderList header_list_{nullptr, curl_slist_free_all};
  // Last, so that libcurl stops using the others before they die.
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

std::shared_ptr<Transfer> Transfer::create(const Request& request, const Route& route,
                                           Milliseconds stall_timeout, bool streams) {
  const OpenSslCall call;
  return std::make_shared<CurlTransfer>(request, route, stall_timeout, streams);
}

}  // namespace mdsio::net
