// Checks a Pack against itself and against the columns that it is to pack. No I/O.
#pragma once

#include <mdsio/pack.h>

#include "reader/order/shard_rows.h"

namespace mdsio {

inline constexpr std::uint64_t kLongestRow = 1 << 24;
inline constexpr std::string_view kPositionIds = "position_ids", kSegmentIds = "segment_ids",
                                  kDocuments = "documents";

/// Throws InvalidArgument that says what to change, as do the others.
void check_pack(const Pack& pack);
order::RowShape shape_of(const Pack& pack);
/// The packed column, and then the aligned ones.
std::vector<std::string> packed_columns(const Pack& pack);
/// The type of the values of column `name`, which is one of those.
DType stored_dtype(const Pack& pack, const Schema& schema, const std::string& name);

std::string_view name_of(Pack::Method method);
std::string_view name_of(Pack::TooLong too_long);
Pack::Method parse_pack_method(std::string_view name);
Pack::TooLong parse_too_long(std::string_view name);
DType parse_token_dtype(std::string_view name);
/// All that decides which rows there are, in words: what a checkpoint and a dataset must agree on.
std::string describe_rows(const Pack& pack);

}  // namespace mdsio
