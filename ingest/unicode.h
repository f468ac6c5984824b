// Text as Windows saves it, to UTF-8.
#pragma once

#include <memory>

#include "format/codec.h"

namespace mdsio::records {

/// Converts text that begins with `start` from UTF-16 or UTF-32, told by a byte order mark or by
/// zero bytes. Nothing if it is neither. A unit that is no character becomes the byte 0xFF, so that
/// its row is refused as any other that is not UTF-8.
std::unique_ptr<Transcoder> make_utf8_converter(Bytes start, ByteSink sink);

}  // namespace mdsio::records
