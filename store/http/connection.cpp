#include "store/http/connection.h"

#include <array>
#include <new>

namespace mdsio::net {
namespace {

// Each idle pair holds two descriptors and its sockets.
constexpr std::size_t kMaxIdle = 32;
constexpr long kSocketsEach = 4;

struct Pool {
  std::array<Connection::Handles, kMaxIdle> idle;
  std::size_t size = 0;
};

void close(const Connection::Handles& handles) {
  curl_easy_cleanup(handles.easy);
  curl_multi_cleanup(handles.multi);
}

}  // namespace

Connection::Connection() {
  {
    const auto lock = lock_against_fork();
    [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (Pool& pool = process_singleton<Pool>(); pool.size > 0) {
      handles_ = pool.idle[--pool.size];
      return;
    }
  }
  handles_ = {curl_multi_init(), curl_easy_init()};
  if (handles_.multi == nullptr || handles_.easy == nullptr) {
    close(handles_);
    throw std::bad_alloc();
  }
  curl_multi_setopt(handles_.multi, CURLMOPT_MAXCONNECTS, kSocketsEach);
}

Connection::~Connection() {
  if (fork_guard_.is_inherited()) return;
  curl_multi_remove_handle(handles_.multi, handles_.easy);
  curl_easy_reset(handles_.easy);
  Pool& pool = process_singleton<Pool>();
  if (const auto lock = lock_against_fork(); pool.size < kMaxIdle) {
    pool.idle[pool.size++] = handles_;
    return;
  }
  close(handles_);
}

}  // namespace mdsio::net
