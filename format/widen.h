// The encoding that a column gets when it must hold the values of two.
#pragma once

#include <optional>
#include <string>

namespace mdsio {

/// The narrowest encoding that holds the values of both `a` and `b`; `a` if that does. Nothing if
/// one of them holds bytes that the other cannot. An integer column and a float column give
/// float64, so whoever converts must refuse an integer that it does not hold exactly.
std::optional<std::string> widen(const std::string& a, const std::string& b);

}  // namespace mdsio
