#include "base/random.h"

#include <sys/random.h>

#include <mdsio/error.h>

#include "base/text.h"

namespace mdsio {

std::string random_token(std::size_t digits) {
  std::string bytes((digits + 1) / 2, '\0');
  if (getrandom(bytes.data(), bytes.size(), 0) != static_cast<ssize_t>(bytes.size())) {
    throw Error("the system gives no random bytes");
  }
  return to_hex(bytes).substr(0, digits);
}

}  // namespace mdsio
