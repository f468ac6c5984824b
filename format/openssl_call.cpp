#include "format/openssl_call.h"

#include <openssl/crypto.h>

namespace mdsio {
namespace {

// The executor's threads can outlive main(), so OpenSSL must not free its state at exit. This runs
// at load time, before hashing, signing or libcurl can initialise OpenSSL with its default.
[[maybe_unused]] const int openssl_started = OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);

// It runs before OpenSSL's own handler, which then finds nothing to do and takes no lock.
struct ThreadCleanUp {
  ~ThreadCleanUp() {
    const ForkShield shield;
    OPENSSL_thread_stop();
  }
};

}  // namespace

OpenSslCall::OpenSslCall() { [[maybe_unused]] thread_local const ThreadCleanUp clean_up; }

}  // namespace mdsio
