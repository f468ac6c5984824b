// The files that hold a dataset's older records of inputs.
#pragma once

#include <mdsio/index.h>

namespace mdsio {

/// Nothing if the file is missing. Throws CorruptData.
std::optional<std::vector<InputRecord>> load_input_list(Store& store, const InputList& list);
InputList store_input_list(Store& store, const std::vector<InputRecord>& records);

}  // namespace mdsio
