// Making one BatchColumn from stored values, or from other columns.
#pragma once

#include <functional>
#include <span>

#include <mdsio/batch.h>

#include "format/column_selection.h"
#include "reader/shard/buffer_pool.h"

namespace mdsio {

/// How the values of a column are copied together.
struct Copying {
  std::size_t threads = 1;
  /// If set, it is called with the position of each value of many KiB, just before its copy.
  std::function<void(std::size_t)> before_large{};
};

/// Copies `values`, which are in the column's encoding, into memory from `pool` if there is one.
/// Throws CorruptData, and InvalidArgument for arrays of more than one dtype.
BatchColumn pack_column(const Column& column, std::span<const Bytes> values, BufferPool* pool);
/// The same for `values` of a shard with the columns `stored`, converted to the selected column.
/// If the shard lacks that, only their number counts. A value that would change is an
/// InvalidArgument.
BatchColumn pack_column(const SelectedColumn& selected, const Schema& stored,
                        std::span<const Bytes> values, BufferPool* pool,
                        const Copying& copying = {});

/// Whether sample `i`, which must be in range, lacks the column.
inline bool is_missing(const BatchColumn& column, std::size_t i) {
  return column.parts().missing && (*column.parts().missing)[i] != 0;
}

/// Shares the values. The positions of these must be in range.
BatchColumn slice_column(const BatchColumn& column, std::size_t begin, std::size_t end);
BatchColumn select_from_column(const BatchColumn& column, std::span<const std::size_t> positions);

/// Takes at least one column. Throws InvalidArgument if they do not go together.
BatchColumn concat_columns(std::span<const BatchColumn> columns);

bool have_same_values(const BatchColumn& a, const BatchColumn& b);

}  // namespace mdsio
