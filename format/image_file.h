// Tells image files from other bytes by how they begin.
#pragma once

#include <mdsio/buffer.h>
#include <mdsio/schema.h>

namespace mdsio {

bool is_image_file(Bytes file);

/// Throws CorruptData if `encoding` holds image files and one in `bytes` is of no common image
/// format. Any of those will do in any column, since Pillow goes by the file. Only for new values:
/// a dataset that already has other bytes there can still be printed, exported and rewritten.
void check_image_files(const Encoding& encoding, Bytes bytes);

}  // namespace mdsio
