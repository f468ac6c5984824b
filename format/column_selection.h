// Finds the columns that a user asked for.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include <mdsio/schema.h>

namespace mdsio {

/// The positions in `schema` of `names`, in their order and each once; of all columns if `names`
/// is empty. Throws InvalidArgument for a name that is missing. `describe_source`, if given, names
/// the shard or sample for that message.
std::vector<std::size_t> select_columns(
    const Schema& schema, std::span<const std::string> names,
    const std::function<std::string()>& describe_source = nullptr);

}  // namespace mdsio
