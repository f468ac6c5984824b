// What packed rows are made of. A plain value.
#pragma once

#include "reader/order/shard_rows.h"

namespace mdsio {

/// Goes with a list of samples that has the document of each segment.
struct RowPlans {
  std::vector<order::Segment> segments;
  std::vector<std::size_t> rows{0};     ///< Their bounds in `segments`.
  std::vector<std::size_t> batches{0};  ///< Their bounds in rows.
  std::uint64_t long_tokens = 0;  ///< Of the segments' documents that may span several pieces.

  std::size_t row_count() const { return rows.size() - 1; }
};

}  // namespace mdsio
