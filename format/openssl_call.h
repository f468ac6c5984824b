// What every use of OpenSSL holds, also one through libcurl.
#pragma once

#include "base/fork_shield.h"

namespace mdsio {

/// A ForkShield that also covers OpenSSL's clean-up at the end of this thread.
class OpenSslCall {
 public:
  OpenSslCall();

 private:
  ForkShield shield_;
};

}  // namespace mdsio
