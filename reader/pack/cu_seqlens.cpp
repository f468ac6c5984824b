#include <algorithm>

#include <mdsio/batch.h>
#include <mdsio/error.h>

#include "reader/pack/pack_options.h"

namespace mdsio {

std::vector<std::int32_t> Batch::cu_seqlens() const {
  if (!contains(kSegmentIds)) throw InvalidArgument("only a batch of packed rows has cu_seqlens");
  const BatchColumn& segments = (*this)[kSegmentIds];
  if (segments.values<std::int32_t>().size() > INT32_MAX) {
    throw InvalidArgument("the batch has too many tokens for cu_seqlens, which are int32");
  }
  std::vector<std::int32_t> bounds{0};
  for (std::size_t i = 0; i < size(); ++i) {
    for (std::span row = segments.values<std::int32_t>(i); !row.empty();) {
      const auto end =
          std::ranges::partition_point(row, [&](auto id) { return id == row.front(); });
      bounds.push_back(bounds.back() + static_cast<std::int32_t>(end - row.begin()));
      row = {end, row.end()};
    }
  }
  return bounds;
}

}  // namespace mdsio
