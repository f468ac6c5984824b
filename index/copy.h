// Copies a dataset from one store to another.
#pragma once

#include <mdsio/store.h>

namespace mdsio {

/// Makes `target` hold the samples of `source`, in one commit. Shards from an earlier copy are
/// reused, and each new one is checked against its hash and its block checksums.
void copy_dataset(Store& source, Store& target);

}  // namespace mdsio
