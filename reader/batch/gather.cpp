#include "reader/batch/gather.h"

#include <algorithm>
#include <numeric>

#include "base/executor.h"
#include "base/text.h"
#include "format/column_selection.h"
#include "format/decode.h"
#include "reader/batch/batch_columns.h"

namespace mdsio {
namespace {

// Throws the error of the first sample whose value cannot be packed, if there is one.
void find_misfit(const ResolvedSamples& resolved, std::span<const std::size_t> positions,
                 const SelectedColumn& selected, std::span<const Bytes> values) {
  const Schema& schema = *resolved.samples()[positions.front()].shard->schema;
  for (std::size_t i = 0; i < values.size(); ++i) {
    try {
      pack_column(selected, schema, values.subspan(i, 1), nullptr);
    } catch (const InvalidArgument& error) {
      throw InvalidArgument(cat(resolved.describe(positions[i]), ": ", error.what()));
    }
  }
}

// The samples at `positions` all have the same columns.
Batch gather_alike(const ResolvedSamples& resolved, std::span<const std::size_t> positions,
                   const std::vector<std::string>& names, BufferPool& buffers,
                   std::size_t threads) {
  const std::span<const ResolvedSample> samples = resolved.samples();
  const Schema& schema = *samples[positions.front()].shard->schema;
  const std::vector<SelectedColumn> chosen =
      select_columns(schema, resolved.evolved_columns_of(positions.front()), names,
                     [&] { return resolved.describe(positions.front()); });
  const std::size_t size = positions.size();

  std::vector<std::uint64_t> indices(size);
  std::vector<std::uint32_t> streams(size);
  std::vector<Bytes> row(schema.size()), by_column(chosen.size() * size);
  std::vector<BatchColumn> columns;
  columns.reserve(chosen.size());
  Copying copying{threads};
  const auto check = [&](std::size_t i) { resolved.check(positions[i]); };
  if (resolved.has_unchecked()) copying.before_large = check;
  // Every way out passes here, so that damage is neither handed on nor mistaken for something else.
  const auto check_sources = [&] {
    if (resolved.has_unchecked()) parallel_for(size, threads, check);
    for (const std::size_t i : positions) check_mapped(samples[i].bytes);
  };
  try {
    for (std::size_t i = 0; i < size; ++i) {
      prefetch_after(samples, positions[i]);
      const ResolvedSample& sample = samples[positions[i]];
      split_sample(schema, sample.bytes, row);
      for (std::size_t c = 0; c < chosen.size(); ++c) {
        if (chosen[c].position) by_column[c * size + i] = row[*chosen[c].position];
      }
      indices[i] = sample.index;
      streams[i] = sample.shard->stream;
    }
    for (std::size_t c = 0; c < chosen.size(); ++c) {
      const std::span<const Bytes> values(&by_column[c * size], size);
      try {
        columns.push_back(pack_column(chosen[c], schema, values, &buffers, copying));
      } catch (const InvalidArgument&) {
        check_sources();
        find_misfit(resolved, positions, chosen[c], values);
        throw;
      }
    }
    check_sources();
  } catch (const CorruptData&) {
    check_sources();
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
  struct Seen {
    const Schema* schema;
    const EvolvedColumns* evolved;
    std::size_t group;
  };
  std::vector<Seen> seen;
  std::vector<std::vector<std::size_t>> groups;
  const SampleOwner* first = resolved.samples()[begin].shard;
  if (std::ranges::all_of(
          resolved.samples().subspan(begin, end - begin), [&](const ResolvedSample& sample) {
            return sample.shard->schema == first->schema && sample.shard->stream == first->stream;
          })) {
    groups.emplace_back(end - begin);
    std::iota(groups[0].begin(), groups[0].end(), begin);
    return groups;
  }
  for (std::size_t i = begin; i < end; ++i) {
    const Schema* schema = resolved.samples()[i].shard->schema;
    const EvolvedColumns* evolved = resolved.evolved_columns_of(i);
    auto known = std::ranges::find_if(
        seen, [&](const Seen& s) { return s.schema == schema && s.evolved == evolved; });
    if (known == seen.end()) {
      known = std::ranges::find_if(
          seen, [&](const Seen& s) { return s.evolved == evolved && *s.schema == *schema; });
      const std::size_t group = known == seen.end() ? groups.size() : known->group;
      if (group == groups.size()) groups.emplace_back().reserve(end - i);
      known = seen.insert(seen.end(), {schema, evolved, group});
    }
    groups[known->group].push_back(i);
  }
  return groups;
}

}  // namespace

Batch gather_batch(const ResolvedSamples& resolved, std::size_t begin, std::size_t end,
                   const std::vector<std::string>& names, BufferPool& buffers,
                   std::size_t threads) {
  if (begin == end) return {{}, {}, {}};
  const auto groups = group_by_schema(resolved, begin, end);
  if (groups.size() == 1) return gather_alike(resolved, groups.front(), names, buffers, threads);

  std::vector<Batch> parts;
  std::vector<std::size_t> order(end - begin);
  std::size_t at = 0;
  for (const auto& group : groups) {
    parts.push_back(gather_alike(resolved, group, names, buffers, threads));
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
