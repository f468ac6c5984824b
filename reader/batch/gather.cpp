#include "reader/batch/gather.h"

#include <algorithm>

#include "base/text.h"
#include "format/column_selection.h"
#include "format/decode.h"
#include "reader/batch/batch_columns.h"

namespace mdsio {
namespace {

// The samples at `positions` all have the same columns.
Batch gather_alike(const ResolvedSamples& resolved, std::span<const std::size_t> positions,
                   const std::vector<std::string>& names, BufferPool& buffers) {
  const std::span<const ResolvedSample> samples = resolved.samples();
  const Schema& schema = *samples[positions.front()].shard->schema;
  const std::vector<std::size_t> chosen =
      select_columns(schema, names, [&] { return resolved.describe(positions.front()); });
  const std::size_t size = positions.size();

  std::vector<std::uint64_t> indices(size);
  std::vector<std::uint32_t> streams(size);
  std::vector<Bytes> row(schema.size()), by_column(chosen.size() * size);
  std::vector<BatchColumn> columns;
  columns.reserve(chosen.size());
  const auto check_mappings = [&] {
    for (const std::size_t i : positions) check_mapped(samples[i].bytes);
  };
  try {
    for (std::size_t i = 0; i < size; ++i) {
      prefetch_after(samples, positions[i]);
      const ResolvedSample& sample = samples[positions[i]];
      split_sample(schema, sample.bytes, row);
      for (std::size_t c = 0; c < chosen.size(); ++c) by_column[c * size + i] = row[chosen[c]];
      indices[i] = sample.index;
      streams[i] = sample.shard->stream;
    }
    for (std::size_t c = 0; c < chosen.size(); ++c) {
      columns.push_back(pack_column(schema[chosen[c]], {&by_column[c * size], size}, &buffers));
    }
    check_mappings();
  } catch (const CorruptData&) {
    check_mappings();
    for (const std::size_t i : positions) {
      try {
        check_sample(schema, samples[i].bytes);
      } catch (const CorruptData& error) {
        throw CorruptData(cat(resolved.describe(i), ": ", error.what()));
      }
    }
    throw;
  }
  return {std::move(indices), std::move(streams), std::move(columns)};
}

// The positions of the samples, in groups that have equal columns.
std::vector<std::vector<std::size_t>> group_by_schema(const ResolvedSamples& resolved,
                                                      std::size_t begin, std::size_t end) {
  std::vector<std::pair<const Schema*, std::size_t>> seen;  // With their groups.
  std::vector<std::vector<std::size_t>> groups;
  for (std::size_t i = begin; i < end; ++i) {
    const Schema* schema = resolved.samples()[i].shard->schema;
    auto known = std::ranges::find_if(seen, [&](const auto& s) { return s.first == schema; });
    if (known == seen.end()) {
      known = std::ranges::find_if(seen, [&](const auto& s) { return *s.first == *schema; });
      const std::size_t group = known == seen.end() ? groups.size() : known->second;
      if (group == groups.size()) groups.emplace_back().reserve(end - i);
      known = seen.emplace(seen.end(), schema, group);
    }
    groups[known->second].push_back(i);
  }
  return groups;
}

}  // namespace

Batch gather_batch(const ResolvedSamples& resolved, std::size_t begin, std::size_t end,
                   const std::vector<std::string>& names, BufferPool& buffers) {
  if (begin == end) return {{}, {}, {}};
  const auto groups = group_by_schema(resolved, begin, end);
  if (groups.size() == 1) return gather_alike(resolved, groups.front(), names, buffers);

  std::vector<Batch> parts;
  std::vector<std::size_t> order(end - begin);
  std::size_t at = 0;
  for (const auto& group : groups) {
    parts.push_back(gather_alike(resolved, group, names, buffers));
    for (const std::size_t i : group) order[i - begin] = at++;
  }
  try {
    return Batch::concat(parts).select_samples(order);
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(
        cat(resolved.describe(groups[0].front()), " and ", resolved.describe(groups[1].front()),
            " have different columns, and cannot share a batch (", error.what(),
            "). Name their common columns with `columns`, or use the batching method per_stream."));
  }
}

}  // namespace mdsio
