#include "store/http/event_loop.h"

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <sys/socket.h>
#include <unistd.h>

#include <mdsio/error.h>

#include "base/text.h"
#include "format/openssl_call.h"

namespace mdsio::net {
namespace {

namespace asio = boost::asio;
using Descriptor = asio::posix::stream_descriptor;
using ErrorCode = boost::system::error_code;

constexpr long kMaxConnections = 256;
// A loop without transfers keeps this many connections for any time. If it has more, it closes all
// of them after kIdleTime, since libcurl cannot be told to close only some.
constexpr std::size_t kMaxIdleConnections = 32;
constexpr std::chrono::seconds kIdleTime{3};

}  // namespace

// A descriptor that libcurl owns and wants watched. Events are sets of CURL_POLL_IN and _OUT.
struct EventLoop::Socket {
  Descriptor descriptor;
  int wanted = 0;
  int awaited = 0;
};

EventLoop& EventLoop::get() {
  try {
    return process_singleton<EventLoop>();
  } catch (const boost::system::system_error& error) {
    throw Error(cat("cannot start the event loop for HTTP: ", error.what()));
  }
}

EventLoop::EventLoop() {
  const OpenSslCall call;
  [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
}

void EventLoop::post(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  if (!has_thread_) thread_.post([this] { run(); });
  has_thread_ = true;
  ++posted_;
  asio::post(context_, [this, work = std::move(work)] {
    --posted_;
    const OpenSslCall call;
    work();
  });
}

void EventLoop::run() {
  for (;;) {
    context_.run();
    const std::lock_guard lock(mutex_);
    context_.restart();
    has_thread_ = posted_ > 0;
    if (!has_thread_) return;
  }
}

bool EventLoop::open_multi() {
  multi_.reset(curl_multi_init());
  if (!multi_) return false;
  const curl_socket_callback on_socket = [](CURL*, curl_socket_t fd, int events, void* loop,
                                            void*) {
    static_cast<EventLoop*>(loop)->watch(fd, events);
    return 0;
  };
  const curl_multi_timer_callback on_timer = [](CURLM*, long milliseconds, void* loop) {
    static_cast<EventLoop*>(loop)->set_timer(milliseconds);
    return 0;
  };
  curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, kMaxConnections);
  curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, on_socket);
  curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, this);
  curl_multi_setopt(multi_.get(), CURLMOPT_TIMERFUNCTION, on_timer);
  curl_multi_setopt(multi_.get(), CURLMOPT_TIMERDATA, this);
  return true;
}

bool EventLoop::add(CURL* easy, std::function<void(CURLcode)> on_end) {
  const curl_opensocket_callback open = [](void* loop, curlsocktype, curl_sockaddr* address) {
    const int fd = ::socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    if (fd >= 0) ++static_cast<EventLoop*>(loop)->open_sockets_;
    return fd;
  };
  const curl_closesocket_callback close = [](void* loop, curl_socket_t fd) {
    static_cast<EventLoop*>(loop)->watch(fd, CURL_POLL_REMOVE);
    --static_cast<EventLoop*>(loop)->open_sockets_;
    return ::close(fd);
  };
  curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open);
  curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, this);
  curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, close);
  curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, this);
  if (!multi_ && !open_multi()) return false;
  if (curl_multi_add_handle(multi_.get(), easy) != CURLM_OK) return false;
  transfers_.emplace(easy, std::move(on_end));
  idle_timer_.cancel();
  return true;
}

void EventLoop::remove(CURL* easy) {
  const auto removed = transfers_.extract(easy);
  if (!removed) return;
  curl_multi_remove_handle(multi_.get(), easy);
  if (!transfers_.empty() || open_sockets_ <= kMaxIdleConnections) return;
  idle_timer_.expires_after(kIdleTime);
  idle_timer_.async_wait([this](const ErrorCode& cancelled) {
    const OpenSslCall call;
    if (!cancelled && transfers_.empty()) multi_.reset();
  });
}

void EventLoop::watch(curl_socket_t fd, int events) {
  if (events == CURL_POLL_REMOVE) {
    if (const auto removed = watched_.extract(fd)) {
      removed.mapped()->wanted = 0;
      removed.mapped()->descriptor.release();
    }
    return;
  }
  std::shared_ptr<Socket>& socket = watched_[fd];
  if (!socket) {
    socket = std::make_shared<Socket>(Socket{Descriptor(context_)});
    // If the kernel will watch no more descriptors, the transfer ends as a stalled one.
    ErrorCode ignored;
    socket->descriptor.assign(fd, ignored);  // NOLINT(bugprone-unused-return-value)
  }
  socket->wanted = events;
  await(socket, CURL_POLL_IN);
  await(socket, CURL_POLL_OUT);
}

// Asio's waits fire once, whereas libcurl expects to be called for as long as a socket is ready.
void EventLoop::await(const std::shared_ptr<Socket>& socket, int event) {
  if ((socket->wanted & event) == 0 || (socket->awaited & event) != 0) return;
  socket->awaited |= event;
  const bool reads = event == CURL_POLL_IN;
  const auto on_ready = [this, socket, event, reads](const ErrorCode& error) {
    socket->awaited &= ~event;
    if (error || (socket->wanted & event) == 0) return;
    act(socket->descriptor.native_handle(), reads ? CURL_CSELECT_IN : CURL_CSELECT_OUT);
    await(socket, event);
  };
  socket->descriptor.async_wait(reads ? Descriptor::wait_read : Descriptor::wait_write, on_ready);
}

void EventLoop::set_timer(long milliseconds) {
  if (milliseconds <= 0) {
    curl_timer_.cancel();
    if (milliseconds == 0) asio::post(context_, [this] { act(CURL_SOCKET_TIMEOUT, 0); });
    return;
  }
  // libcurl rounds down in some versions, and does not ask again if it is called too early.
  curl_timer_.expires_after(std::chrono::milliseconds(milliseconds + 1));
  curl_timer_.async_wait([this](const ErrorCode& cancelled) {
    if (!cancelled) act(CURL_SOCKET_TIMEOUT, 0);
  });
}

void EventLoop::act(curl_socket_t fd, int event) {
  if (!multi_) return;
  const OpenSslCall call;
  int count = 0;
  curl_multi_socket_action(multi_.get(), fd, event, &count);
  while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
    CURL* easy = message->easy_handle;
    const CURLcode result = message->data.result;
    const auto on_end = std::move(transfers_.at(easy));
    remove(easy);
    on_end(result);
  }
}

}  // namespace mdsio::net
