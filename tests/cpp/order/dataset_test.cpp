// The public API, on real shards.
#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <thread>

#include <mdsio/dataset.h>
#include <mdsio/writer.h>

#include "reader/epoch/epoch_tracker.h"
#include "tests/cpp/order/walk.h"
#include "tests/cpp/support/support.h"

namespace mdsio::test {
namespace {

static_assert(std::ranges::input_range<Epoch<Sample>>);

Numbers range(std::uint64_t begin, std::uint64_t end) {
  Numbers numbers(end - begin);
  std::iota(numbers.begin(), numbers.end(), begin);
  return numbers;
}

Numbers ids(Epoch<Sample>& epoch, std::size_t limit) {
  Numbers numbers;
  for (const Sample& sample : epoch) {
    numbers.push_back(sample.get<std::uint64_t>("id"));
    if (numbers.size() == limit) break;
  }
  return numbers;
}
Numbers ids(Epoch<Sample>&& epoch) { return ids(epoch, SIZE_MAX); }

Numbers ids(const Batch& batch) {
  const auto values = batch["id"].values<std::int64_t>();
  return {values.begin(), values.end()};
}

class DatasetTest : public ::testing::Test {
 protected:
  DatasetTest() {
    append(web, range(0, 200));
    append(code, range(1000, 1100));
  }

  static void append(const std::filesystem::path& out, const Numbers& numbers) {
    const Mode mode = std::filesystem::exists(out) ? Mode::kAppend : Mode::kCreate;
    Writer writer(out, {.columns = {{"id", "int"}}, .max_samples = 30, .mode = mode});
    for (const std::uint64_t id : numbers) writer.write({{"id", id}});
    writer.finish();
  }

  Dataset mix(DatasetOptions options = {.batch_size = 8}) const {
    options.shuffle = true;
    return Dataset({{.local = web}, {.local = code}}, options);
  }

  TempFolder folder;
  const std::filesystem::path web = folder / "web", code = folder / "code";
};

TEST_F(DatasetTest, OpensInEachBriefForm) {
  EXPECT_EQ(ids(Dataset(web).epoch(0)), range(0, 200));
  EXPECT_EQ(Dataset(web.c_str(), {.shuffle = true}).size(), 200);
  EXPECT_EQ(Dataset({{.local = folder.path(), .split = "code"}}).size(), 100);
  const Dataset data({{.remote = web, .proportion = 0.7}, {.local = code, .proportion = 0.3}},
                     {.batch_size = 32, .shuffle = true});
  EXPECT_EQ(data.epoch_size(), 300);
  const StreamInfo info = data.streams().at(1);
  EXPECT_EQ(std::tuple(info.url, info.revision, info.samples, info.choose),
            std::tuple(code.string(), 1, 100, 90));
  EXPECT_ERROR(Dataset(std::vector<Stream>()), InvalidArgument, "at least one stream");
  EXPECT_ERROR(Dataset({{.repeat = 2}}), InvalidArgument, "needs a remote or a local folder");
}

TEST_F(DatasetTest, GivesSamplesByNumber) {
  const Dataset data = mix();
  EXPECT_EQ(data[205].get<int>("id"), 1005);
  const std::vector<Sample> samples = data.take(Numbers{299, 0});
  EXPECT_EQ(samples.at(0).get<int>("id"), 1099);
  EXPECT_EQ(samples.at(1).get<int>("id"), 0);
  EXPECT_ERROR(data[300], OutOfRange, "no sample 300");
}

TEST_F(DatasetTest, BatchesFollowTheSamplesLoadedOrNot) {
  const Dataset data = mix();
  Batches loaded;
  Batches later;
  for (const Batch& batch : data.batches(2)) loaded.push_back(ids(batch));
  for (const Batch& batch : data.batches(2, {.load = false}))
    later.push_back(ids(data.load(batch)));
  EXPECT_EQ(loaded.size(), 38);
  EXPECT_EQ(flat(loaded), ids(data.epoch(2)));
  EXPECT_EQ(later, loaded);
}

TEST_F(DatasetTest, ACheckpointResumesAfterTheDataHasGrown) {
  const Numbers whole = ids(mix().epoch(1));
  Epoch<Sample> epoch = mix().epoch(1);
  const Numbers first = ids(epoch, 29);
  const Checkpoint saved = Checkpoint::from_json(epoch.checkpoint().to_json());
  EXPECT_EQ(std::pair(saved.epoch(), saved.position()), std::pair(1UL, 29UL));
  EXPECT_EQ(flat({first, ids(epoch, SIZE_MAX)}), whole);

  append(web, range(200, 300));
  Dataset data = mix({.batch_size = 5, .shuffle_seed = 1});
  EXPECT_EQ(flat({first, ids(data.epoch(saved))}), whole);
  Epoch<Sample> next = data.epoch(epoch.checkpoint());
  EXPECT_EQ(next.number(), 2);
  EXPECT_EQ(ids(next, SIZE_MAX), ids(mix().epoch(2)));
  EXPECT_EQ(ids(data.epoch(3)), ids(mix().epoch(3)));
  EXPECT_ERROR(Dataset(web).epoch(saved), InvalidArgument, "of other data");
  EXPECT_ERROR(Checkpoint::from_json(std::string(100'000, '[')), InvalidArgument, "too deep");
}

TEST_F(DatasetTest, AllRanksSaveTheSameCheckpoint) {
  for (const bool exact : {false, true}) {
    for (std::uint64_t rank = 0; rank < 7; ++rank) {
      Epoch<Batch> batches =
          mix({.batch_size = 6, .exact = exact, .rank = rank, .world_size = 7}).batches(0);
      for (std::uint64_t step = 1; batches.next() != nullptr; ++step) {
        ASSERT_EQ(batches.checkpoint().position(), std::min<std::uint64_t>(42 * step, 300));
      }
      EXPECT_EQ(batches.checkpoint().position(), 300);
    }
  }
  Epoch<Sample> samples = mix({.batch_size = 6, .world_size = 7}).epoch(0);
  ids(samples, 8);
  EXPECT_EQ(samples.checkpoint().position(), 42);
}

TEST_F(DatasetTest, ASampleHasTheSameSeedOnAnyLayout) {
  std::map<std::uint64_t, std::uint32_t> alone, shared;
  Epoch<Sample> samples = mix().epoch(1);
  while (samples.next() != nullptr) alone[samples.index()] = samples.seeds().at(0);
  for (std::uint64_t rank = 0; rank < 3; ++rank) {
    Epoch<Batch> batches =
        mix({.batch_size = 7, .num_canonical_nodes = 1, .rank = rank, .world_size = 3}).batches(1);
    for (const Batch& batch : batches) {
      for (std::size_t i = 0; i < batch.size(); ++i)
        shared[batch.indices()[i]] = batches.seeds().at(i);
    }
  }
  EXPECT_EQ(alone.size(), 300);
  EXPECT_EQ(alone, shared);
}

TEST_F(DatasetTest, RefreshLeavesARunningEpochAlone) {
  Dataset data({{.remote = web, .local = folder / "cache"}});
  Epoch<Sample> running = data.epoch(0);
  EXPECT_EQ(ids(running, 10), range(0, 10));
  append(web, range(200, 300));
  data.refresh();
  EXPECT_EQ(ids(running, SIZE_MAX), range(10, 200));
  const ReadCounters before = data.counters();
  EXPECT_EQ(before.cache_misses, 7);
  running = data.epoch(1);
  EXPECT_EQ(ids(running, SIZE_MAX), range(0, 300));
  EXPECT_EQ(data.counters().cache_misses, 7 + 4);
}

TEST_F(DatasetTest, ThreadsShareADataset) {
  const Dataset data = mix();
  Batches got(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(got.size());
    for (Numbers& each : got) threads.emplace_back([&] { each = ids(data.epoch(0)); });
  }
  EXPECT_EQ(got, Batches(4, ids(data.epoch(0))));
}

TEST_F(DatasetTest, TheWorkersOfAnIterationGetOneEpochInWhateverOrderTheyArrive) {
  const OpenDataset data({{.local = web}}, {.batch_size = 8});
  EpochTracker tracker;
  const auto begin = [&](const std::string& name) {
    tracker = EpochTracker::from_json(tracker.to_json());
    const EpochState state = tracker.begin(data, name, 2);
    return Numbers{state.order.epoch, state.position};
  };
  tracker.load(data.start_of(3).advanced(40));
  tracker.set_epoch(3);
  EXPECT_EQ(begin("first"), Numbers({3, 40}));
  EXPECT_EQ(begin("second"), Numbers({4, 0}));
  EXPECT_EQ(begin("first"), Numbers({3, 40}));
  EXPECT_EQ(tracker.current(data).order.epoch, 4);
  EXPECT_EQ(tracker.upcoming(data).order.epoch, 5);

  tracker.load(data.start_of(7).advanced(200));
  EXPECT_EQ(begin("second"), Numbers({4, 0}));
  EXPECT_EQ(begin("third"), Numbers({8, 0}));
}

}  // namespace
}  // namespace mdsio::test
