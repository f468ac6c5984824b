// Making one BatchColumn from stored values, or from other columns.
#pragma once

#include <span>

#include <mdsio/batch.h>

#include "reader/shard/buffer_pool.h"

namespace mdsio {

/// Copies `values`, which are in the column's encoding, into memory from `pool` if there is one.
/// Throws CorruptData, and InvalidArgument for arrays of more than one dtype.
BatchColumn pack_column(const Column& column, std::span<const Bytes> values, BufferPool* pool);

/// Shares the values. The positions of these must be in range.
BatchColumn slice_column(const BatchColumn& column, std::size_t begin, std::size_t end);
BatchColumn select_from_column(const BatchColumn& column, std::span<const std::size_t> positions);

/// Takes at least one column. Throws InvalidArgument if they do not go together.
BatchColumn concat_columns(std::span<const BatchColumn> columns);

bool have_same_values(const BatchColumn& a, const BatchColumn& b);

}  // namespace mdsio
