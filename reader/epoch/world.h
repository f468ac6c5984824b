// Where this process stands among the ranks of a job. A plain value.
#pragma once

#include <cstdint>

#include <mdsio/dataset_options.h>

#include "reader/order/settings.h"

namespace mdsio {

struct World {
  std::optional<std::uint64_t> rank = 0;  ///< Nothing if the job has several and none is named.
  std::uint64_t size = 1;
  std::uint64_t ranks_per_node = 1;
  /// More than `ranks_per_node` if the ranks are those of one group within a larger job.
  std::uint64_t processes_per_node = 1;
  /// A launcher that has started several tasks, although nothing says whether they are one job.
  std::optional<Launcher> unused_launcher;

  /// From the options, and from the environment where they are silent. Throws InvalidArgument.
  static World detect(const DatasetOptions& options);

  /// Throws InvalidArgument if $WORLD_SIZE says that the job has several ranks and the rank is not
  /// known. If only the options say so, this is rank 0, and the result is a warning for the user.
  /// So it is for an `unused_launcher`.
  std::optional<std::string> check_rank() const;

  /// For a single worker, and for rank 0 if the rank is not known. Throws InvalidArgument.
  order::Layout layout(const DatasetOptions& options) const;
};

}  // namespace mdsio
