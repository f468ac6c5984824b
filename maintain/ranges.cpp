#include "maintain/ranges.h"

#include <algorithm>

#include "base/text.h"

namespace mdsio {

std::vector<SampleRange> normalize(std::vector<SampleRange> ranges) {
  std::ranges::sort(ranges, {}, &SampleRange::begin);
  std::vector<SampleRange> joined;
  for (const SampleRange& range : ranges) {
    if (range.end < range.begin) {
      throw InvalidArgument(
          cat("the range ", range.begin, ':', range.end, " ends before it begins"));
    }
    if (!joined.empty() && range.begin <= joined.back().end) {
      joined.back().end = std::max(joined.back().end, range.end);
    } else if (range.begin != range.end) {
      joined.push_back(range);
    }
  }
  return joined;
}

std::uint64_t count_below(std::span<const SampleRange> ranges, std::uint64_t limit) {
  std::uint64_t count = 0;
  for (const auto& [begin, end] : ranges) count += std::min(end, limit) - std::min(begin, limit);
  return count;
}

void check_within(const Store& store, std::span<const SampleRange> ranges, const RevisionName& name,
                  std::uint64_t samples) {
  if (ranges.empty() || ranges.back().end <= samples) return;
  throw OutOfRange(cat(store.url(), ": there is no sample ", ranges.back().end - 1, "; ",
                       name.describe(), " has ", samples));
}

}  // namespace mdsio
