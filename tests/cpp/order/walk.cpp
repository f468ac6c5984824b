#include "tests/cpp/order/walk.h"

#include <algorithm>
#include <numeric>

namespace mdsio::test {

Case Case::uniform(const Numbers& shards, std::uint32_t samples, std::uint32_t lanes,
                   std::uint64_t block_size) {
  Case epoch{.settings = {.seed = 9176, .lanes = lanes, .shuffle = true, .block_size = block_size}};
  for (const std::uint64_t count : shards) {
    epoch.sizes.emplace_back(count, samples);
    epoch.settings.draws.push_back(count * samples);
  }
  return epoch;
}

Case Case::in_order_2(std::uint64_t sample_bytes, order::Window window) const {
  Case epoch = *this;
  epoch.settings.version = 2;
  epoch.settings.windows.assign(sizes.size(), window);
  for (const auto& stream : sizes) {
    Numbers& shards = epoch.bytes.emplace_back();
    for (const std::uint32_t samples : stream) shards.push_back(samples * sample_bytes);
  }
  return epoch;
}

std::uint64_t Case::samples(std::size_t stream) const {
  return std::accumulate(sizes[stream].begin(), sizes[stream].end(), std::uint64_t{0});
}

std::size_t Case::stream_of(std::uint64_t index) const {
  std::size_t stream = 0;
  while (index >= samples(stream)) index -= samples(stream++);
  return stream;
}

Numbers Case::make_up(const Numbers& indices) const {
  Numbers counts(sizes.size());
  for (const std::uint64_t index : indices) ++counts[stream_of(index)];
  return counts;
}

Batches rank_batches(const Case& epoch, order::Layout layout, std::uint64_t start) {
  order::Settings settings = epoch.settings;
  order::fit_legs(settings, layout, start);
  std::vector<order::Order> workers;
  for (layout.worker = 0; layout.worker < layout.workers; ++layout.worker) {
    workers.emplace_back(settings, epoch.sizes, layout, start, epoch.bytes);
  }
  Batches batches;
  std::vector<SampleRef> refs;
  for (; workers[batches.size() % workers.size()].next_batch(refs); refs.clear()) {
    Numbers& batch = batches.emplace_back();
    for (const SampleRef& ref : refs) batch.push_back(ref.index);
  }
  return batches;
}

Batches global_batches(const Case& epoch, order::Layout layout, std::uint64_t start) {
  Batches steps;
  for (layout.rank = 0; layout.rank < layout.ranks; ++layout.rank) {
    const Batches batches = rank_batches(epoch, layout, start);
    steps.resize(std::max(steps.size(), batches.size()));
    for (std::size_t i = 0; i < batches.size(); ++i) {
      steps[i].insert(steps[i].end(), batches[i].begin(), batches[i].end());
    }
  }
  for (Numbers& step : steps) std::sort(step.begin(), step.end());
  return steps;
}

Numbers sequence(const Case& epoch) { return flat(rank_batches(epoch, {.batch_size = 256})); }

Numbers flat(const Batches& batches) {
  Numbers all;
  for (const Numbers& batch : batches) all.insert(all.end(), batch.begin(), batch.end());
  return all;
}

Numbers sorted(Numbers numbers) {
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

bool is_in(const ShardRange& range, const SampleRef& ref) {
  return ref.shard == range.shard && ref.sample >= range.begin && ref.sample < range.end;
}

std::vector<ShardRange> ranges_of(const ReadAhead& read_ahead) {
  std::vector<ShardRange> ranges = read_ahead.current;
  ranges.insert(ranges.end(), read_ahead.next.begin(), read_ahead.next.end());
  return ranges;
}

Case Dice::any_case(std::uint64_t version) {
  Case epoch;
  epoch.settings = {.seed = between(0, 1000),
                    .epoch = between(0, 3),
                    .lanes = static_cast<std::uint32_t>(between(1, between(0, 3) == 0 ? 70 : 6)),
                    .shuffle = between(0, 3) > 0,
                    .block_size = between(1, 300),
                    .sampling = static_cast<Sampling>(between(0, 1)),
                    .granularity = between(0, 1) == 0 ? 1 : between(2, 60)};
  epoch.sizes.resize(between(1, 4));
  for (std::size_t stream = 0; stream < epoch.sizes.size(); ++stream) {
    for (std::uint64_t shards = between(1, 9); shards > 0; --shards) {
      epoch.sizes[stream].push_back(between(0, 7) == 0 ? 0 : between(1, 40));
    }
    const std::uint64_t samples = epoch.samples(stream);
    epoch.settings.draws.push_back(between(0, 1) == 0 ? samples : between(0, 3 * samples));
  }
  epoch.settings.version = version;
  for (std::size_t stream = 0; version > 1 && stream < epoch.sizes.size(); ++stream) {
    const std::uint64_t unit = between(0, 3) == 0 ? order::kWholeShards : between(20, 400);
    epoch.settings.windows.push_back({unit, between(1, 1000UL << between(0, 6))});
    // From less than a byte for each sample to several runs.
    Numbers& bytes = epoch.bytes.emplace_back();
    for (const std::uint32_t samples : epoch.sizes[stream]) {
      bytes.push_back(between(0, std::uint64_t{samples} << between(0, 11)));
    }
  }
  return epoch;
}

order::Layout Dice::any_layout() {
  order::Layout layout{.ranks = between(1, 8), .batch_size = between(1, 9)};
  layout.ranks_per_node = between(1, layout.ranks);
  layout.workers = between(1, 3);
  return layout;
}

}  // namespace mdsio::test
