#include "store/http/transfer.h"

#include <curl/curl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <exception>

#include "base/fork.h"
#include "base/text.h"
#include "base/wait.h"

namespace mdsio::net {
namespace {

using Clock = std::chrono::steady_clock;
using Failure = TransferResult::Failure;
using HeaderList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

constexpr long kBufferSize = 512 << 10;
// The limit for a reply that is kept in memory. The largest are pages of a listing.
constexpr std::size_t kMaxBody = 64 << 20;
constexpr std::size_t kMaxErrorBody = 64 << 10;
constexpr std::size_t kMaxHeaderBytes = 1 << 20;

// libcurl's built-in CA path is that of the system it was built on. In a wheel or a conda package
// it may not exist here.
const char* fallback_ca_file() {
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

curl_socket_t open_socket(void* /*user*/, curlsocktype /*purpose*/, curl_sockaddr* address) {
  return ::socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

// Borrows a pair of libcurl handles from the process's pool, so that connections are reused.
// The child of a fork leaks the parent's handles: using one would interleave two processes'
// requests on a socket, and closing one would end the parent's TLS session.
class Connection {
 public:
  Connection() {
    {
      const auto lock = lock_against_fork();
      [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
      if (Pool& pool = process_singleton<Pool>(); pool.size > 0) {
        handles_ = pool.idle[--pool.size];
        return;
      }
    }
    handles_ = {curl_multi_init(), curl_easy_init()};
    if (multi() == nullptr || easy() == nullptr) {
      close();
      throw std::bad_alloc();
    }
    curl_multi_setopt(multi(), CURLMOPT_MAXCONNECTS, kSocketsEach);
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  ~Connection() {
    if (fork_guard_.is_inherited()) return;
    curl_multi_remove_handle(multi(), easy());
    curl_easy_reset(easy());
    Pool& pool = process_singleton<Pool>();
    if (const auto lock = lock_against_fork(); pool.size < kMaxIdle) {
      pool.idle[pool.size++] = handles_;
      return;
    }
    close();
  }

  CURLM* multi() const { return handles_.multi; }
  CURL* easy() const { return handles_.easy; }

 private:
  // Each idle pair holds two descriptors and its sockets.
  static constexpr std::size_t kMaxIdle = 32;
  static constexpr long kSocketsEach = 4;

  struct Handles {
    CURLM* multi = nullptr;  // Holds the open sockets.
    CURL* easy = nullptr;
  };
  struct Pool {
    std::array<Handles, kMaxIdle> idle;
    std::size_t size = 0;
  };

  void close() const {
    curl_easy_cleanup(easy());
    curl_multi_cleanup(multi());
  }

  Handles handles_;
  ForkGuard fork_guard_;
};

class Transfer {
 public:
  Transfer(const Request& request, const Route& route, Receiver* receiver)
      : request_(request), receiver_(receiver) {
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
    set(CURLOPT_OPENSOCKETFUNCTION, open_socket);
    set(CURLOPT_HEADERFUNCTION, callback<&Transfer::on_header>);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, callback<&Transfer::on_body>);
    set(CURLOPT_WRITEDATA, this);
    set_route(route);
    set_method();
    set_headers();
  }

  TransferResult run(Milliseconds stall_timeout) {
    CURLM* multi = connection_.multi();
    CURLMcode code = curl_multi_add_handle(multi, connection_.easy());
    auto checked = last_progress_ = Clock::now();
    for (int running = 1; code == CURLM_OK;) {
      code = curl_multi_perform(multi, &running);
      if (exception_) std::rethrow_exception(exception_);
      if (code != CURLM_OK) break;
      if (running == 0) return finish(curl_multi_info_read(multi, &running)->data.result);
      const auto now = Clock::now();
      if (now - last_progress_ >= stall_timeout) return end(Failure::kStalled, {});
      if (now - checked >= kPollInterval) {
        check_interrupt();
        checked = now;
      }
      code = curl_multi_poll(multi, nullptr, 0, kPollInterval.count(), nullptr);
    }
    return end(Failure::kPermanent, curl_multi_strerror(code));
  }

 private:
  // No exception may pass through libcurl.
  template <std::size_t (Transfer::*kMethod)(char*, std::size_t)>
  static std::size_t callback(char* data, std::size_t size, std::size_t count, void* user) {
    auto& self = *static_cast<Transfer*>(user);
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
    curl_easy_setopt(connection_.easy(), option, value);
  }

  void set_route(const Route& route) {
    if (route.direct) set(CURLOPT_NOPROXY, "*");
    set(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(route.connect_limit.count()));
    if (request_.url.scheme != "https") return;
    const bool chosen = !route.ca_file.empty() || !route.ca_folder.empty();
    const auto or_null = [](const std::string& s) { return s.empty() ? nullptr : s.c_str(); };
    set(CURLOPT_CAINFO, chosen ? or_null(route.ca_file) : fallback_ca_file());
    if (chosen) set(CURLOPT_CAPATH, or_null(route.ca_folder));
  }

  void set_method() {
    if (request_.method == "HEAD") return set(CURLOPT_NOBODY, 1L);
    set(CURLOPT_CUSTOMREQUEST, request_.method.c_str());
    if (request_.method != "PUT" && request_.method != "POST") return;
    set(CURLOPT_UPLOAD, 1L);
    set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(request_.body_size()));
    set(CURLOPT_UPLOAD_BUFFERSIZE, kBufferSize);
    set(CURLOPT_READFUNCTION, callback<&Transfer::on_upload>);
    set(CURLOPT_READDATA, this);
    // libcurl starts again by itself when a reused connection turns out to be dead.
    set(
        CURLOPT_SEEKFUNCTION, +[](void* user, curl_off_t offset, int /*origin*/) {
          static_cast<Transfer*>(user)->sent_ = offset;
          return CURL_SEEKFUNC_OK;
        });
    set(CURLOPT_SEEKDATA, this);
  }

  void set_headers() {
    Headers headers = request_.headers;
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

  std::size_t on_upload(char* out, std::size_t room) {
    std::size_t count = 0;
    request_.read_body(sent_, room,
                       [&](Bytes bytes) { count += bytes.copy(out + count, room - count); });
    if (count == 0 && sent_ < request_.body_size()) throw Error("the data to upload ended early");
    sent_ += count;
    return count;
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
      if (streaming()) receiver_->begin(response_);
    }
    return size;
  }

  std::size_t on_body(char* data, std::size_t size) {
    if (streaming()) {
      stopped_early_ = !receiver_->take({data, size});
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

  bool streaming() const { return receiver_ != nullptr && response_.ok(); }

  TransferResult finish(CURLcode code) {
    if (too_long_) return end(Failure::kPermanent, "the reply is far too long");
    if (stopped_early_ || (code == CURLE_OK && has_head_)) return end(Failure::kNone, {});
    if (code == CURLE_OK) return end(Failure::kBroken, "the reply ended within its headers");
    // A server that refuses an upload may hang up while we are still sending.
    if (has_head_ && response_.status >= 400 && sent_ < request_.body_size()) {
      return end(Failure::kNone, {});
    }
    std::string cause = printable(error_[0] != '\0' ? error_.data() : curl_easy_strerror(code));
    if (code == CURLE_PEER_FAILED_VERIFICATION) cause += "; to trust a private CA, set ca_bundle";
    if (cause.ends_with("wrong version number")) cause += "; the server may need http://";
    return end(classify(code), std::move(cause));
  }

  TransferResult end(Failure failure, std::string cause) {
    return {failure, std::move(cause), std::move(response_)};
  }

  const Request& request_;
  Receiver* receiver_;
  Response response_;
  std::exception_ptr exception_;
  Clock::time_point last_progress_;
  std::uint64_t sent_ = 0;
  std::size_t header_bytes_ = 0;
  bool has_head_ = false;
  bool stopped_early_ = false;
  bool too_long_ = false;
  std::array<char, CURL_ERROR_SIZE> error_{};
  HeaderList header_list_{nullptr, curl_slist_free_all};
  Connection connection_;  // Last, so that libcurl stops using the others before they die.
};

}  // namespace

TransferResult transfer(const Request& request, const Route& route, Milliseconds stall_timeout,
                        Receiver* receiver) {
  check_interrupt();
  return Transfer(request, route, receiver).run(stall_timeout);
}

}  // namespace mdsio::net
