// A local copy of a remote dataset's index, as Mosaic's keep_local leaves one.
#pragma once

#include <mdsio/index.h>

namespace mdsio {

/// Throws AlreadyExists if `mirror` holds a dataset other than a revision of `index`.
void check_mirror(Store& mirror, const Index& index);

/// Writes `index` to `mirror`, replacing any index there.
void write_mirror(Store& mirror, const Index& index);

}  // namespace mdsio
