// Finds the files behind what users name: files, folders, URLs and pipes.
#pragma once

#include "ingest/input.h"

namespace mdsio::records {

struct Inputs {
  std::vector<Input> inputs;
  PassedOver passed_over;
};

/// Lists folders in natural order, without the files of `output`, which has `columns` so far.
/// Throws NotFound, and InvalidArgument for a folder whose files are not all of its data.
Inputs find_inputs(const std::vector<std::string>& given, const InputOptions& options,
                   const Store& output, const StorageOptions& output_storage,
                   const Columns& columns = {});

/// All of those files, in natural order.
std::vector<std::string> names_in(const PassedOver& passed_over);

}  // namespace mdsio::records
