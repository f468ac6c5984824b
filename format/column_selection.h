// Finds the columns that a user asked for.
#pragma once

#include <functional>
#include <optional>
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

/// The columns of a dataset whose shards differ in theirs.
struct EvolvedColumns {
  Schema schema;
  std::vector<std::string> nullable;  ///< The columns that some sample lacks.

  bool operator==(const EvolvedColumns&) const = default;
};

/// A column as readers see it, and where one shard has it.
struct SelectedColumn {
  const Column* column = nullptr;
  std::optional<std::size_t> position;  ///< Nothing if the shard lacks it.
  bool is_nullable = false;
};

/// The same for a shard with the columns `stored`. They are chosen among `evolved`, unless that is
/// null. The result points into the arguments.
std::vector<SelectedColumn> select_columns(
    const Schema& stored, const EvolvedColumns* evolved, std::span<const std::string> names,
    const std::function<std::string()>& describe_source = nullptr);

}  // namespace mdsio
