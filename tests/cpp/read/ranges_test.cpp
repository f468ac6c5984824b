// What is asked of a remote store, and when.
#include <thread>

#include "base/wait.h"
#include "tests/cpp/read/fixture.h"

namespace mdsio::test {
namespace {

class Ranges : public ReadTest, public ::testing::WithParamInterface<std::string> {
 protected:
  Ranges() { write(8000, {.compression = GetParam()}); }
};

TEST_P(Ranges, OneSampleCostsThreeSmallRequestsAndThenNone) {
  const SampleReader reader = remote();
  check(reader.get(ref(5000)), 5000);
  EXPECT_LE(far->requests, 3);
  EXPECT_LT(far->bytes, kMiB);
  EXPECT_EQ(reader.counters().bytes_fetched, far->bytes);
  EXPECT_EQ(reader.counters().requests, far->requests);
  EXPECT_GT(reader.counters().wait_seconds, 0);

  far->requests = 0;
  check(remote().get(ref(5000)), 5000);
  EXPECT_EQ(far->requests, 0);
  check(remote().get(ref(2000)), 2000);
  EXPECT_EQ(far->requests, 1);
}

TEST_P(Ranges, NeighboursAreJoinedAndComeInTheOrderAskedFor) {
  std::vector<SampleRef> refs;
  for (std::uint64_t id = 4500; id > 3000; id -= 10) refs.push_back(ref(id));
  const std::vector<Sample> samples = remote().take(refs);
  for (std::size_t i = 0; i < refs.size(); ++i) check(samples.at(i), refs[i].index);
  EXPECT_LE(far->requests, 3);
  EXPECT_LT(far->bytes, stored_bytes() / 3);
}

TEST_P(Ranges, ALaterRequestGetsOnlyWhatIsMissing) {
  const SampleReader reader = remote();
  reader.get(ref(5000));
  std::vector<SampleRef> refs;
  for (std::uint64_t id = 0; id < 6000; id += 20) refs.push_back(ref(id));
  reader.take(refs);
  EXPECT_LE(far->bytes, stored_bytes() * 0.8);
  EXPECT_LE(far->requests, 7);
}

TEST_P(Ranges, SamplesFromAllOverAShardCostNoRequestForTheirOffsets) {
  std::vector<SampleRef> refs;
  for (std::uint64_t id = 0; id < 8000; id += 100) refs.push_back(ref(id));
  const std::vector<Sample> samples = remote().take(refs);
  for (std::size_t i = 0; i < refs.size(); ++i) check(samples.at(i), refs[i].index);
  // One finds the blocks, and the others have up to 8 MiB each.
  EXPECT_EQ(far->requests, 2 + stored_bytes() / (8 * kMiB));
}

TEST_P(Ranges, AStoreWithoutRangesGivesTheShardOnce) {
  far->ignores_ranges = true;
  const SampleReader reader = remote();
  check(reader.get(ref(5000)), 5000);
  read_epoch(reader);
  // For an uncompressed shard, its checksums and a request that is given up come first.
  EXPECT_EQ(far->requests, GetParam().empty() ? 3 : 1);
  EXPECT_LE(far->bytes, stored_bytes() * 1.03);
}

TEST_P(Ranges, AnEpochBeginsBeforeItsShardHasArrived) {
  far->on_bytes = [&](std::uint64_t served) {
    if (served > stored_bytes() / 2) sleep_interruptibly(std::chrono::minutes(1));
  };
  EpochReader epoch(remote(), std::make_unique<ListSource>(order(), 2, SIZE_MAX),
                    EpochReader::Output::kBatches);
  const Batch batch = *epoch.next_batch();
  EXPECT_EQ(batch["text"][1], text_of(batch.indices()[1]));
  EXPECT_LT(far->bytes, stored_bytes() * 0.6);
}

TEST_P(Ranges, ValidateHashTurnsOffTheRangesThatCannotBeChecked) {
  StreamShards stream = remote_stream();
  stream.validate_hash = "xxh3_64";
  check(SampleReader({stream}, {}).get(ref(5000)), 5000);
  EXPECT_EQ(far->bytes == stored_bytes(), GetParam().empty());
}

INSTANTIATE_TEST_SUITE_P(, Ranges, ::testing::Values("", "zstd", "lz4"));

using Fetching = ReadTest;

TEST_F(Fetching, APieceThatFailsFallsBackToTheWholeFile) {
  write(4000, {.compression = "zstd"});
  const SampleReader reader = remote();
  reader.get(ref(0));
  // The next request alone sees a damaged file.
  const std::uint64_t last_piece = stored_bytes() - 10'000, requests = far->requests;
  flip_byte(shard_path(0), last_piece);
  bool is_damaged = true;
  far->on_bytes = [&](std::uint64_t) {
    if (far->requests > requests + 1 && std::exchange(is_damaged, false)) {
      flip_byte(shard_path(0), last_piece);
    }
  };
  check(reader.get(ref(3999)), 3999);
  EXPECT_EQ(far->requests, requests + 2);
  read_epoch(reader);
}

TEST_F(Fetching, TheNextWindowArrivesBeforeItIsNeededAndNoMore) {
  write(30'000, {.compression = "lz4", .max_samples = 6000});
  EpochReader epoch(remote(), std::make_unique<ListSource>(order(6000), 10, 6000),
                    EpochReader::Output::kBatches, 1, footprint(6000));
  ASSERT_TRUE(epoch.next_batch());
  const std::uint64_t two_shards = (*shards)[0].zip->bytes + (*shards)[1].zip->bytes;
  for (int i = 0; i < 30'000 && far->bytes < two_shards; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  EXPECT_GE(far->bytes, two_shards);
  EXPECT_LE(far->bytes, two_shards * 1.01);
}

TEST_F(Fetching, APrefetchThatFailedIsTriedAgainWhenTheShardIsNeeded) {
  write(12'000, {.compression = "lz4", .max_samples = 6000});
  std::atomic<int> faults = 0;
  const std::uint64_t first_shard = shards->front().zip->bytes;
  SampleReader reader = remote();
  reader.take(std::span<const SampleRef>(order(1)).first(6000));
  far->on_bytes = [&](std::uint64_t served) {
    if (served > first_shard + kMiB && faults++ == 0) throw StoreError("an outage");
  };
  EpochReader epoch(reader, std::make_unique<ListSource>(order(6000), 10, 6000),
                    EpochReader::Output::kBatches, 1, footprint(6000));
  std::size_t count = epoch.next_batch()->size();
  for (int i = 0; i < 30'000 && faults == 0; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  // Long enough for the error to be over, and not one that the reader is waiting through.
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  while (const auto batch = epoch.next_batch()) count += batch->size();
  EXPECT_GT(faults, 0);
  EXPECT_EQ(count, 12'000);
}

}  // namespace
}  // namespace mdsio::test
