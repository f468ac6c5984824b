// The cost of the order alone, in samples a second.
#include "reader/order/order.h"

#include <benchmark/benchmark.h>

namespace {

using namespace mdsio;

// Streams of 100 shards of 30,000 samples. With `row_bytes` it is order 2.
void walk(benchmark::State& state, std::size_t streams, std::uint32_t lanes, bool shuffle,
          Batching batching, order::Layout layout, std::uint64_t row_bytes = 0) {
  const order::ShardSizes sizes(streams, std::vector<std::uint32_t>(100, 30'000));
  order::Settings settings{.lanes = lanes,
                           .shuffle = shuffle,
                           .block_size = 1 << 18,
                           .batching = batching,
                           .draws = std::vector<std::uint64_t>(streams, 3'000'000)};
  const order::ShardBytes bytes(streams, std::vector<std::uint64_t>(100, 30'000 * row_bytes));
  if (row_bytes > 0) {
    // Small rows get a smaller window, or all of them would fit into it.
    const std::uint64_t window = (row_bytes < 1000 ? 128 : 512) << 20;
    settings.version = 2;
    settings.windows.assign(streams, {.bytes = window / streams});
  }
  order::fit_legs(settings, layout, 0);
  std::vector<SampleRef> refs;
  std::int64_t samples = 0;
  for ([[maybe_unused]] auto each : state) {
    order::Order order(settings, sizes, layout, 0, bytes);
    for (; order.next_batch(refs); refs.clear()) samples += static_cast<std::int64_t>(refs.size());
  }
  state.SetItemsProcessed(samples);
}

constexpr order::Layout kAlone{.batch_size = 256};
constexpr order::Layout kOneOfMany{.ranks = 48, .ranks_per_node = 8, .batch_size = 8, .workers = 4};

BENCHMARK_CAPTURE(walk, stored, 1, 1, false, Batching::kRandom, kAlone);
BENCHMARK_CAPTURE(walk, shuffled, 1, 1, true, Batching::kRandom, kAlone);
BENCHMARK_CAPTURE(walk, batches_of_one, 1, 1, true, Batching::kRandom, order::Layout{});
BENCHMARK_CAPTURE(walk, four_streams, 4, 1, true, Batching::kRandom, kAlone);
BENCHMARK_CAPTURE(walk, stratified, 4, 1, true, Batching::kStratified, kAlone);
BENCHMARK_CAPTURE(walk, per_stream, 4, 1, true, Batching::kPerStream, kAlone);
BENCHMARK_CAPTURE(walk, one_worker_of_many, 4, 128, true, Batching::kRandom, kOneOfMany);
BENCHMARK_CAPTURE(walk, order_2_8kb, 1, 1, true, Batching::kRandom, kAlone, 8192);
BENCHMARK_CAPTURE(walk, order_2_100b, 1, 1, true, Batching::kRandom, kAlone, 100);
BENCHMARK_CAPTURE(walk, order_2_four_streams, 4, 1, true, Batching::kRandom, kAlone, 8192);
BENCHMARK_CAPTURE(walk, order_2_one_worker_of_many, 4, 128, true, Batching::kRandom, kOneOfMany,
                  8192);

}  // namespace

BENCHMARK_MAIN();
