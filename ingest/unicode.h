// Converts UTF-16 and UTF-32 input to UTF-8.
#pragma once

#include <memory>

#include "format/codec.h"

namespace mdsio::records {

/// A converter for text that begins with `start`, or null unless a byte order mark or zero bytes
/// show UTF-16 or UTF-32. An invalid code unit becomes the byte 0xFF, so that only its row is
/// refused, like any other row that is not UTF-8.
std::unique_ptr<Transcoder> make_utf8_converter(Bytes start, ByteSink sink);

}  // namespace mdsio::records
