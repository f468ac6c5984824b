// Lists of samples as ranges of their numbers.
#pragma once

#include <span>

#include <mdsio/rewrite.h>

#include "index/revisions.h"

namespace mdsio {

/// Sorts the ranges, joins those that touch, and drops the empty ones. Throws InvalidArgument.
std::vector<SampleRange> normalize(std::vector<SampleRange> ranges);

/// Adds a number that is above all in `ranges`.
inline void add_number(std::vector<SampleRange>& ranges, std::uint64_t number) {
  if (ranges.empty() || ranges.back().end != number) ranges.push_back({number, number});
  ++ranges.back().end;
}

/// How many numbers of the ranges, which must be disjoint, are below `limit`.
std::uint64_t count_below(std::span<const SampleRange> ranges, std::uint64_t limit = UINT64_MAX);

/// Throws OutOfRange if normalized `ranges` reach past the `samples` of a revision.
void check_within(const Store& store, std::span<const SampleRange> ranges, const RevisionName& name,
                  std::uint64_t samples);

}  // namespace mdsio
