// Applies the pure order to the streams of a snapshot.
#pragma once

#include "reader/epoch/epoch_reader.h"
#include "reader/epoch/epoch_state.h"
#include "reader/epoch/snapshot.h"

namespace mdsio {

/// The samples or rows that are left of `state` for one worker, as `snapshot` numbers them. The
/// snapshot must hold all of them. `planned` are its streams at the versions of `state`.
EpochSource epoch_order(std::shared_ptr<const DatasetSnapshot> snapshot,
                        const std::vector<OpenStream>& planned, const EpochState& state,
                        const order::Layout& layout);

}  // namespace mdsio
