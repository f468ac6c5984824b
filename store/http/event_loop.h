// The event loop on which all of a process's HTTP requests run: an Asio io_context that drives one
// libcurl multi handle, which also keeps the open connections.
//
// The loop takes a thread from the executor while it has work. The child of a fork leaks the
// parent's loop and makes its own: using a connection would interleave two processes' requests, and
// closing one would end the parent's TLS session.
#pragma once

#include <curl/curl.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

// Boost 1.74's Asio needs <utility> before it.
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>

#include "base/executor.h"

namespace mdsio::net {

class EventLoop {
 public:
  /// This process's loop. Thread-safe. Throws Error if there are no descriptors left for it.
  static EventLoop& get();
  /// For get() alone.
  EventLoop();

  /// Runs `work` on the loop's thread, in the order posted. It must neither wait nor throw.
  /// Thread-safe. Throws Error if the loop has no thread and the system allows no new one.
  void post(std::function<void()> work);

  /// For timers, which are used on the loop's thread only, as the methods below are.
  boost::asio::io_context& context() { return context_; }

  /// Runs the transfer `easy`. Unless it is removed before it ends, `on_end` then gets the result.
  /// Returns false if libcurl is out of memory or descriptors.
  bool add(CURL* easy, std::function<void(CURLcode)> on_end);
  /// Not within one of libcurl's callbacks.
  void remove(CURL* easy);

 private:
  struct Socket;

  void run();
  bool open_multi();
  void watch(curl_socket_t fd, int events);
  void await(const std::shared_ptr<Socket>& socket, int event);
  void set_timer(long milliseconds);
  void act(curl_socket_t fd, int event);

  boost::asio::io_context context_{1};
  boost::asio::steady_timer curl_timer_{context_};
  boost::asio::steady_timer idle_timer_{context_};
  std::size_t open_sockets_ = 0;
  std::unordered_map<curl_socket_t, std::shared_ptr<Socket>> watched_;
  std::unordered_map<CURL*, std::function<void(CURLcode)>> transfers_;
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{nullptr, curl_multi_cleanup};

  std::mutex mutex_;
  bool has_thread_ = false;
  std::atomic<std::size_t> posted_ = 0;  // Work that has not begun. Raised under `mutex_`.
  TaskGroup thread_{1};
};

}  // namespace mdsio::net
