#include "store/http/connection.h"

#include <array>
#include <new>

#include "store/http/shared_state.h"

namespace mdsio::net {
namespace {

// Each idle pair holds two descriptors and its sockets.
constexpr std::size_t kMaxIdle = 32;
constexpr long kSocketsEach = 4;

std::array<Connection::Handles, kMaxIdle> idle;
std::size_t idle_count = 0;
ForkGuard idle_guard;

void close(const Connection::Handles& handles) {
  curl_easy_cleanup(handles.easy);
  curl_multi_cleanup(handles.multi);
}

}  // namespace

Connection::Connection() {
  {
    const auto lock = lock_shared_state();
    [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (std::exchange(idle_guard, {}).is_inherited()) idle_count = 0;
    if (idle_count > 0) {
      handles_ = idle[--idle_count];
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
  if (const auto lock = lock_shared_state(); idle_count < kMaxIdle) {
    idle[idle_count++] = handles_;
    return;
  }
  close(handles_);
}

}  // namespace mdsio::net
