// Random names. Thread-safe.
#pragma once

#include <cstddef>
#include <string>

namespace mdsio {

/// `digits` random lower-case hex digits, which also differ across a fork.
std::string random_token(std::size_t digits);

}  // namespace mdsio
