// A pool of libcurl handles, kept between requests so that their connections are reused.
#pragma once

#include <curl/curl.h>

#include "base/fork.h"

namespace mdsio::net {

/// Borrows a pair of handles from the process's pool, for one thread.
/// The child of a fork leaks the parent's handles: using one would interleave two processes'
/// requests on a socket, and closing one would end the parent's TLS session.
class Connection {
 public:
  struct Handles {
    CURLM* multi = nullptr;  ///< Holds the open sockets.
    CURL* easy = nullptr;
  };

  Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  CURLM* multi() const { return handles_.multi; }
  CURL* easy() const { return handles_.easy; }

 private:
  Handles handles_;
  ForkGuard fork_guard_;
};

}  // namespace mdsio::net
