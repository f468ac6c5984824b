// libcurl handles, kept between requests so that their connections are used again.
#pragma once

#include <curl/curl.h>

#include "base/fork.h"

namespace mdsio::net {

/// Borrows a pair of handles from the process's pool, for one thread.
/// The child of a fork forgets the parent's handles: to use one would mix two conversations, and
/// to close one would end the parent's TLS session.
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
