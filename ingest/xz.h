// xz, which inputs may be compressed with, but shards are not.
#pragma once

#include "format/codec.h"

namespace mdsio::records {

/// As make_decompressor().
std::unique_ptr<Transcoder> make_xz_decompressor(ByteSink sink);

}  // namespace mdsio::records
