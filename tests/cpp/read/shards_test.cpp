// Reading shards of every kind, whole and damaged, and the life of an EpochReader.
#include <random>
#include <thread>

#include <mdsio/verify.h>

#include "base/wait.h"
#include "format/codec.h"
#include "tests/cpp/read/fixture.h"

namespace mdsio::test {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Shards = ReadTest;

class EveryCodec : public ReadTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(EveryCodec, ReadsLocallyAndRemotelyAndWritesNothingIntoTheDataset) {
  write(2500, {.compression = GetParam(), .size_limit = 4 * kMiB});
  const auto files = files_in(data);
  for (const SampleReader& reader : {local(), remote()}) {
    check(reader.get(ref(1234)), 1234);
    const std::vector<SampleRef> refs{ref(2499), ref(0), ref(2499), ref(700)};
    const std::vector<Sample> samples = reader.take(refs);
    ASSERT_EQ(samples.size(), 4);
    for (std::size_t i = 0; i < 4; ++i) check(samples[i], refs[i].index);
    read_epoch(reader);
    read_epoch(reader, 1000, 1, EpochReader::Output::kPackedSamples);
  }
  EXPECT_EQ(files_in(data), files);
  EXPECT_THAT(cached_files(home_cache), IsEmpty());
  EXPECT_LE(far->bytes, stored_bytes() * 1.01);
}

INSTANTIATE_TEST_SUITE_P(, EveryCodec, ::testing::Values("", "zstd", "lz4", "gz:1", "snappy"));

TEST_F(Shards, ALocalFileOfTheWrongSizeOrNoneIsNamed) {
  for (const char* codec : {"", "zstd"}) {
    write(100, {.compression = codec, .mode = Mode::kOverwrite});
    fs::resize_file(shard_path(0), 1000);
    EXPECT_ERROR(local().get(ref(0)), CorruptData,
                 shard_path(0).string() + ": the shard is damaged: it has 1000");
    fs::remove(shard_path(0));
    EXPECT_ERROR(read_epoch(local()), NotFound, shard_path(0).string());
  }
}

TEST_F(Shards, AnEntryThatCannotBeTrueIsRefusedBeforeAnythingIsAllocated) {
  write(100, {.compression = "zstd"});
  const ShardEntry good = shards->front();
  ShardEntry entry = good;
  entry.samples = 1ULL << 40;
  shards = std::make_shared<std::vector<ShardEntry>>(1, entry);
  EXPECT_ERROR(remote().get({}), CorruptData, "which no shard can have");
  entry.samples = 1;
  entry.raw.bytes = 4'000'000'000;
  entry.zip->bytes = 100;
  shards = std::make_shared<std::vector<ShardEntry>>(1, entry);
  EXPECT_ERROR(remote().get({}), CorruptData, "which they cannot");
  entry = good;
  entry.samples = 101;
  shards = std::make_shared<std::vector<ShardEntry>>(1, entry);
  EXPECT_ERROR(remote().get({}), CorruptData, "far://shard.00000.mds.zstd");
  EXPECT_ERROR(remote().get({.sample = 101}), OutOfRange, "sample 101");
}

struct Damage {
  std::string codec;
  std::uint64_t samples;
  bool hashed, remote;
};

class Damaged : public ReadTest, public ::testing::WithParamInterface<Damage> {};

TEST_P(Damaged, AFlippedOrMissingByteGivesAnErrorOrTheRightValue) {
  const Damage& damage = GetParam();
  WriterOptions options{.compression = damage.codec};
  if (!damage.hashed) options.hashes.emplace();
  write(damage.samples, options);
  const std::string good = read_file(shard_path(0));
  std::mt19937 random(2);
  int refused = 0;
  for (int trial = 0; trial < 24; ++trial) {
    // A third each in the header, in the piece table and anywhere.
    const std::size_t edge = random() % 64;
    const std::size_t at = trial % 3 == 0   ? edge
                           : trial % 3 == 1 ? good.size() - 1 - edge
                                            : random() % good.size();
    write_file(shard_path(0), trial % 4 == 3 ? std::string(good).erase(at, 1) : good);
    if (trial % 4 != 3) flip_byte(shard_path(0), at);
    fs::remove_all(cache);
    try {
      read_epoch(damage.remote ? remote() : local());
    } catch (const CorruptData& error) {
      EXPECT_THAT(error.what(), HasSubstr(shards->front().file().basename));
      ++refused;
    }
  }
  EXPECT_GE(refused, 10);
  // Nothing wrong was kept.
  write_file(shard_path(0), good);
  read_epoch(damage.remote ? remote() : local());
}

INSTANTIATE_TEST_SUITE_P(
    , Damaged,
    ::testing::Values(Damage{"zstd", 2200, false, true}, Damage{"zstd", 2200, true, false},
                      Damage{"lz4", 1500, false, false}, Damage{"zstd", 100, false, false},
                      Damage{"snappy", 100, true, true}, Damage{"", 100, true, true},
                      Damage{"", 100, false, false}, Damage{"", 100, true, false},
                      Damage{"", 1000, false, true}, Damage{"", 1000, true, false}));

TEST_F(Shards, AFolderThatMosaicDecompressedIsReadAndVerified) {
  write(300, {.compression = "zstd"});
  const ShardEntry& shard = shards->front();
  std::string raw;
  const auto decompressor =
      make_decompressor(Codec::Kind::kZstd, shard.raw.bytes, [&](Bytes bytes) { raw += bytes; });
  decompressor->write(read_file(shard_path(0)));
  decompressor->finish();
  write_file(data / shard.raw.basename, raw);
  fs::remove(shard_path(0));
  read_epoch(local());
  EXPECT_TRUE(verify(data).bad.empty());
}

TEST_F(Shards, ValidateHashChecksLocalFilesAndMustBeInTheIndex) {
  write(2000, {.hashes = {{"sha1", "xxh64"}}});
  StreamShards stream = local_stream();
  stream.validate_hash = "md5";
  EXPECT_ERROR(SampleReader({stream}, {}), InvalidArgument, "only sha1, xxh64");
  stream.validate_hash = "sha1";
  read_epoch({{stream}, {}});
  flip_byte(shard_path(0), 2 * kMiB);
  EXPECT_ERROR(SampleReader({stream}, {}).get(ref(0)), CorruptData, "its sha1 hash is");
}

TEST_F(Shards, ATailThatWasFilledAndCollectedIsFoundAgain) {
  for (const char* codec : {"", "zstd"}) {
    write(150, {.compression = codec, .max_samples = 100, .mode = Mode::kOverwrite});
    far->hides_missing = *codec != '\0';
    const std::vector<SampleReader> readers{local(), remote()};
    const auto before = shards;
    const fs::path tail = shard_path(1);
    for (const std::uint64_t first : {150, 170}) {
      write(20, {.max_samples = 100, .mode = Mode::kAppend}, first);
    }
    fs::remove(tail);
    shards = before;
    for (const SampleReader& reader : readers) read_epoch(reader);
  }
}

TEST_F(Shards, AShardOfAnOverwrittenDatasetIsNotMistakenForItsNamesake) {
  write(100, {});
  const SampleReader reader = remote();
  write(200, {.mode = Mode::kOverwrite}, 1000);
  EXPECT_ERROR(reader.get({}), NotFound, "far://shard.00000.mds");
}

TEST_F(Shards, PastTheMemoryLimitLocalShardsGoToTheCache) {
  write(4000, {.compression = "zstd", .max_samples = 500});
  const SampleReader reader = local({.memory_limit = 3 * kMiB});
  read_epoch(reader);
  EXPECT_EQ(cached_files(home_cache).size(), 8);
  EXPECT_LE(reader.counters().bytes_decoded, 8.2e6);
}

TEST_F(Shards, SeveralProcessesDecompressALocalShardOnce) {
  write(4000, {.compression = "zstd", .max_samples = 2000});
  ASSERT_EQ(await_child(spawn([&] { read_epoch(local(), SIZE_MAX, 2); })), 0);
  const SampleReader second = local();
  read_epoch(second, SIZE_MAX, 2);
  EXPECT_EQ(second.counters().bytes_decoded, 0);
}

TEST_F(Shards, WithRoomNowhereAnEpochDoesNotStart) {
  write(400, {.compression = "zstd", .max_samples = 50});
  const SampleReader reader = local({.cache_limit = 1, .memory_limit = 250'000});
  EXPECT_ERROR(read_epoch(reader), InvalidArgument, "Raise cache_limit");
  EXPECT_EQ(reader.counters().bytes_decoded, 0);
  read_epoch(reader, 50);
}

TEST_F(Shards, TheDatasetsOfAProcessShareOneBudget) {
  write(4000, {.compression = "zstd", .max_samples = 500});
  const auto begin = [&] {
    auto epoch = std::make_unique<EpochReader>(
        local({.memory_limit = 12 * kMiB}), std::make_unique<ListSource>(order(), 4, SIZE_MAX),
        EpochReader::Output::kSamples, 1, footprint(SIZE_MAX));
    EXPECT_NE(epoch->next_sample(), nullptr);
    return epoch;
  };
  begin();
  const auto first = begin();
  EXPECT_THAT(cached_files(home_cache), IsEmpty());
  begin();
  EXPECT_THAT(cached_files(home_cache), ::testing::Not(IsEmpty()));
}

TEST_F(Shards, FiveHundredReadersLeaveNoThreadDescriptorOrMapping) {
  write(300, {.max_samples = 100});
  const auto mappings = [&] { return read_file("/proc/self/maps").find(folder.path()); };
  const auto descriptors = count_entries("/proc/self/fd"),
             threads = count_entries("/proc/self/task");
  for (int i = 0; i < 500; ++i) {
    EpochReader epoch(i % 2 == 0 ? local() : remote(),
                      std::make_unique<ListSource>(order(), 4, SIZE_MAX));
    ASSERT_NE(epoch.next_sample(), nullptr);
  }
  // The executor keeps an idle thread for a second.
  for (int i = 0; i < 10'000 && count_entries("/proc/self/task") > threads; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  EXPECT_LE(count_entries("/proc/self/task"), threads);
  EXPECT_EQ(count_entries("/proc/self/fd"), descriptors);
  EXPECT_EQ(mappings(), std::string::npos);
}

TEST_F(Shards, OpenShardsHoldNoDescriptors) {
  write(2000, {.max_samples = 50});
  const auto descriptors = count_entries("/proc/self/fd");
  std::vector<Sample> kept;
  for (const SampleReader& reader : {local(), remote()}) {
    for (std::uint64_t id = 0; id < 2000; id += 50) kept.push_back(reader.get(ref(id)));
  }
  EXPECT_EQ(count_entries("/proc/self/fd"), descriptors);
  for (std::size_t i = 0; i < kept.size(); ++i) check(kept[i], i % 40 * 50);
}

TEST_F(Shards, AWaitCanBeInterruptedAndTheReaderGoesOn) {
  write(100, {});
  std::atomic<bool> is_stalled = true;
  far->on_bytes = [&](std::uint64_t) {
    while (is_stalled) sleep_interruptibly(std::chrono::milliseconds(1));
  };
  const SampleReader reader = remote();
  const auto interrupt = [](EpochReader& epoch) {
    std::stop_source stop;
    stop.request_stop();
    const StopScope scope(stop.get_token());
    EXPECT_THROW(epoch.next_sample(), Interrupted);
  };
  {
    EpochReader dropped(reader, std::make_unique<ListSource>(order(1), 4, 100));
    interrupt(dropped);
  }
  EpochReader epoch(reader, std::make_unique<ListSource>(order(1), 4, 100));
  interrupt(epoch);
  is_stalled = false;
  check(epoch.next_sample()->keep(), 0);
}

TEST_F(Shards, AnErrorComesInItsTurnAndStays) {
  write(6000, {.max_samples = 3000});
  fs::remove(shard_path(1));
  EpochReader epoch(remote(), std::make_unique<ListSource>(order(1), 1000, 3000),
                    EpochReader::Output::kBatches);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(epoch.next_batch()->indices().front(), i * 1000);
  for (int i = 0; i < 2; ++i) EXPECT_ERROR(epoch.next_batch(), NotFound, "far://shard.00001.mds");
}

TEST_F(Shards, AChildOfAForkReadsWhileItsParentsThreadsRun) {
  write(4000, {.compression = "zstd", .max_samples = 2000});
  for (const SampleReader& reader : {local(), remote()}) {
    auto epoch =
        std::make_unique<EpochReader>(reader, std::make_unique<ListSource>(order(), 1, 4000));
    const Sample held = epoch->next_sample()->keep();
    const pid_t child = spawn([&] {
      EXPECT_ERROR(epoch->next_sample(), InvalidArgument, "child of a fork");
      epoch.reset();
      check(held, order().front().index);
      read_epoch(reader);
      if (HasFailure()) throw std::logic_error("the child failed");
    });
    int count = 1;
    while (epoch->next_sample() != nullptr) ++count;
    EXPECT_EQ(count, 4000);
    EXPECT_EQ(await_child(child), 0);
  }
}

}  // namespace
}  // namespace mdsio::test
