// Guesses which word the user meant.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace mdsio::cli {

/// ". Did you mean `append`?" if `word` is a slip of the keys away from one of `known`, or the
/// start of one. Otherwise empty.
std::string suggest(std::string_view word, std::span<const std::string> known);

}  // namespace mdsio::cli
