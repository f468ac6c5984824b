// The pieces of JSON text that has been checked already.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include <mdsio/buffer.h>

namespace mdsio::records {

/// Takes a bracket, a comma, a colon, a string or a word off the front of `text`. Empty at the end.
Bytes take_token(Bytes& text);

/// Sets `members` to the keys, in their quotes, and the values of `object`.
void split_object(Bytes object, std::vector<std::pair<Bytes, Bytes>>& members);

/// `text`, which need not be checked, with its long strings made empty unless they are keys.
/// The result is `text` itself, or lies in `out`.
Bytes without_long_strings(Bytes text, Buffer& out);

/// `text` on one line, spaced as Python writes it.
std::string respace(Bytes text);

}  // namespace mdsio::records
