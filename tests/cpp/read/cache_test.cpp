// The cache: sharing, bounds, healing, and leaving other people's files alone.
#include <sys/mman.h>
#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "tests/cpp/read/fixture.h"

namespace mdsio::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using DiskCache = ReadTest;

// A count that the children of a fork share.
class SharedCount {
 public:
  SharedCount()
      : count_(static_cast<std::atomic<std::uint64_t>*>(mmap(
            nullptr, sizeof *count_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))) {}
  ~SharedCount() { munmap(count_, sizeof *count_); }
  std::atomic<std::uint64_t>& operator*() const { return *count_; }

 private:
  std::atomic<std::uint64_t>* count_;
};

TEST_F(DiskCache, AWarmCacheFetchesNothingEvenFromAnotherPlace) {
  write(4000, {.compression = "zstd", .max_samples = 2000});
  const SampleReader cold = remote();
  read_epoch(cold);
  EXPECT_EQ(cold.counters().cache_misses, 2);
  far = std::make_shared<Remote>(folder / "nowhere");
  const SampleReader warm = remote();
  read_epoch(warm);
  EXPECT_EQ(far->requests, 0);
  EXPECT_EQ(warm.counters().cache_hits, 2);
}

TEST_F(DiskCache, FourProcessesFetchEachShardOnce) {
  for (const char* codec : {"", "zstd", "snappy"}) {
    fs::remove_all(cache);
    write(8000, {.compression = codec, .max_samples = 2000, .mode = Mode::kOverwrite});
    const SharedCount fetched;
    std::vector<pid_t> children(4);
    for (pid_t& child : children) {
      child = spawn([&] {
        read_epoch(remote(), 4000, 4);
        *fetched += far->bytes;
      });
    }
    for (const pid_t child : children) EXPECT_EQ(await_child(child), 0);
    EXPECT_GE(*fetched, stored_bytes() * 0.99);
    EXPECT_LE(*fetched, stored_bytes() * 1.01) << codec;
  }
}

TEST_F(DiskCache, AProcessKilledOrStoppedMidDownloadHoldsNobodyUp) {
  for (const auto& [codec, signal] :
       {std::pair("zstd", SIGKILL), std::pair("snappy", SIGKILL), std::pair("zstd", SIGSTOP)}) {
    fs::remove_all(cache);
    write(4000, {.compression = codec, .mode = Mode::kOverwrite});
    const SharedCount is_stuck;
    const pid_t victim = spawn([&] {
      far->on_bytes = [&](std::uint64_t served) {
        if (served > kMiB && ++*is_stuck != 0) std::this_thread::sleep_for(std::chrono::minutes(1));
      };
      read_epoch(remote());
    });
    for (int i = 0; i < 30'000 && *is_stuck == 0; ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    std::vector<pid_t> others(3);
    for (pid_t& other : others) {
      other = spawn([&] {
        alarm(25);  // Sooner than a claim of a running process is given up.
        read_epoch(remote());
      });
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    kill(victim, signal);
    for (const pid_t other : others) EXPECT_EQ(await_child(other), 0);
    kill(victim, SIGKILL);
    EXPECT_EQ(await_child(victim), -SIGKILL);
  }
}

TEST_F(DiskCache, OnlyAFileThatIsCutShortOrChangedIsFetchedAgain) {
  for (const std::string codec : {"", "zstd", "snappy"}) {
    for (const std::size_t processes : {1, 2}) {
      fs::remove_all(cache);
      write(1200, {.compression = codec, .mode = Mode::kOverwrite});
      read_epoch(remote(), SIZE_MAX, processes);
      for (const fs::path& file : cached_files(cache)) {
        const std::uint64_t size = fs::file_size(file);
        for (const std::function<void()>& damage : std::vector<std::function<void()>>{
                 [&] { flip_byte(file, size / 2); }, [&] { fs::resize_file(file, size - 1); },
                 [&] { fs::resize_file(file, size - 8); }}) {  // As before its seal is written.
          damage();
          far->requests = far->bytes = 0;
          read_epoch(remote(), SIZE_MAX, processes);
          ASSERT_EQ(far->requests, 1) << file;
          ASSERT_LE(far->bytes, size);
        }
      }
    }
  }
}

TEST_F(DiskCache, AShardThatIsCutShortBetweenTwoReadsIsFetchedAgain) {
  write(300, {});
  const SampleReader reader = remote();
  check(reader.get(ref(299)), 299);
  fs::resize_file(cached_files(cache).at(0), 100);
  check(reader.get(ref(299)), 299);
}

TEST_F(DiskCache, TheFolderMayBeRemovedWhileInUse) {
  write(4000, {.compression = "zstd"});
  const SampleReader reader = remote();
  const Sample held = reader.get(ref(7));
  fs::remove_all(cache);
  read_epoch(reader);
  check(held, 7);
  EXPECT_GT(cached_bytes(cache), stored_bytes() / 2);
}

TEST_F(DiskCache, OtherDataUnderTheSameNameAndSizeIsNotTakenForTheOld) {
  for (const bool hashed : {true, false}) {
    WriterOptions options;
    if (!hashed) options.hashes.emplace();
    for (const std::uint64_t first : {0, 2001}) {  // Their texts are equally long.
      fs::remove_all(data);
      write(10, options, first);
      fs::last_write_time(shard_path(0), fs::file_time_type() + std::chrono::seconds(first));
      check(remote().get({.sample = 3}), first + 3);
    }
    far->requests = 0;
    check(remote().get({.sample = 3}), 2004);
    EXPECT_EQ(far->requests, 0);
  }
}

TEST_F(DiskCache, ItStaysUnderItsLimitAndFetchesNothingTwice) {
  write(12'000, {.compression = "zstd", .max_samples = 500});
  for (const std::uint64_t limit : {3'200'000, 9'000'000}) {
    fs::remove_all(cache);
    far->bytes = 0;
    std::atomic<bool> was_over = false;
    far->on_bytes = [&](std::uint64_t) {
      // One look is not a moment, but two in a row that are over do not happen by chance.
      if (cached_bytes(cache) > limit && cached_bytes(cache) > limit) was_over = true;
    };
    const SampleReader reader = remote({.cache_limit = limit});
    read_epoch(reader, 2000);
    EXPECT_FALSE(was_over);
    EXPECT_GT(reader.counters().evictions, 0);
    EXPECT_EQ(far->bytes, stored_bytes());
  }
}

TEST_F(DiskCache, TheLimitCoversTheFoldersOfAllStreams) {
  write(4000, {.max_samples = 500});
  StreamShards other = remote_stream();
  other.cache_folder = folder / "other";
  const SampleReader reader({remote_stream(), other}, {.cache_limit = 3'200'000});
  for (std::uint32_t shard = 0; shard < 16; ++shard) {
    check(reader.get({.shard = shard}), shard % 8 * 500);
    EXPECT_LE(cached_bytes(cache) + cached_bytes(other.cache_folder), 3'200'000);
  }
  EXPECT_EQ(cached_files(other.cache_folder).size(), 3);
}

TEST_F(DiskCache, AShardInUseIsNotEvicted) {
  write(4000, {.max_samples = 500});
  const Sample held = remote().borrow(ref(0));
  const fs::path file = cached_files(cache).at(0);
  EXPECT_EQ(await_child(spawn([&] { read_epoch(remote({.cache_limit = 3'200'000}), 500); })), 0);
  EXPECT_TRUE(fs::exists(file));
  EXPECT_LE(cached_bytes(cache), 3'200'000);
}

TEST_F(DiskCache, ALimitTooSmallForAShardSaysWhatToChange) {
  write(1000, {.compression = "zstd"});
  EXPECT_ERROR(remote({.cache_limit = kMiB}), InvalidArgument, "Raise cache_limit to");
  const auto files = files_in(data);
  read_epoch(local({.cache_limit = 1}));
  EXPECT_EQ(files_in(data), files);
}

TEST_F(DiskCache, OnlyOurOwnFilesAreEvicted) {
  write(4000, {.max_samples = 500});
  const std::vector<fs::path> others{
      cache / "notes.txt", cache / "shard.00000.mds", cache / "mdsio-cache-v2/aa/mine.0.raw",
      cache / "mdsio-cache-v3/aa" / (std::string(32, 'a') + ".0.raw")};
  for (const fs::path& path : others) {
    fs::create_directories(path.parent_path());
    write_file(path, "mine");
  }
  read_epoch(remote({.cache_limit = 2'200'000}), 500);
  for (const fs::path& path : others) EXPECT_EQ(read_file(path), "mine");
}

TEST_F(DiskCache, ACopyOfTheDatasetInLocalIsReadWhereItMatchesAndNeverWrittenTo) {
  write(1500, {.compression = "zstd", .max_samples = 500});
  fs::copy(data, cache);
  flip_byte(cache / shard_path(1).filename(), 100);
  const auto files = files_in(cache);
  read_epoch(remote());
  EXPECT_EQ(far->bytes, (*shards)[1].zip->bytes);
  EXPECT_EQ(files_in(cache), files);
  EXPECT_EQ(cached_files(home_cache).size(), 1);
}

TEST_F(DiskCache, AFolderThatIsItsOwnLocalIsReadInPlaceAndAnotherIsCopied) {
  write(100, {});
  StreamShards stream = local_stream();
  stream.cache_folder = data / ".";
  read_epoch({{stream}, {}});
  EXPECT_THAT(cached_files(home_cache), IsEmpty());
  stream.cache_folder = cache;
  read_epoch({{stream}, {}});
  EXPECT_EQ(cached_files(cache).size(), 1);
}

TEST_F(DiskCache, WithoutAUsableFolderReadingGoesOnWithOneWarning) {
  write(1500, {.compression = "zstd", .max_samples = 500});
  write_file(cache, "a file");
  read_epoch(remote());
  EXPECT_EQ(far->bytes, stored_bytes());
  EXPECT_THAT(take_warnings(), ElementsAre(HasSubstr("reading without the cache")));
}

TEST_F(DiskCache, ItIsNotInAHomeThatIsOffTheLocalDisksUnlessThatIsAskedFor) {
  const pid_t child = spawn([&] {
    ::unsetenv("MDSIO_CACHE");
    ::setenv("XDG_CACHE_HOME", "/proc/self", 1);
    if (choose_cache_folder({}).parent_path() != "/var/tmp") throw std::logic_error("at home");
    if (choose_cache_folder("/proc/self").parent_path() != "/proc/self")
      throw std::logic_error("moved");
  });
  EXPECT_EQ(await_child(child), 0);
}

TEST_F(DiskCache, ADiskThatFillsUpDoesNotEndTheEpoch) {
  write(4000, {.compression = "zstd"});
  const pid_t child = spawn([&] {
    const SampleReader reader = remote();
    reader.get(ref(0));
    signal(SIGXFSZ, SIG_IGN);
    const rlimit limit{100'000, 100'000};
    setrlimit(RLIMIT_FSIZE, &limit);
    read_epoch(reader);
    if (take_warnings().size() != 1) throw std::logic_error("no warning");
  });
  EXPECT_EQ(await_child(child), 0);
}

TEST_F(DiskCache, ALedgerWhoseHolderHasStoppedCostsOneWait) {
  write(4000, {.compression = "zstd", .max_samples = 250});
  const Ledger held(cache / "mdsio-cache-v2");
  const pid_t child = spawn([&] {
    alarm(25);
    read_epoch(remote());
  });
  EXPECT_EQ(await_child(child), 0);
  EXPECT_GE(cached_bytes(cache), stored_bytes());
}

TEST_F(DiskCache, ALedgerThatIsLostIsMadeAnewAndTheLimitHolds) {
  write(8000, {.max_samples = 500});
  read_epoch(remote(), 500);
  write_file(cache / "mdsio-cache-v2/ledger", "damaged");
  write(1000, {.max_samples = 500, .mode = Mode::kOverwrite}, 8000);
  check(remote({.cache_limit = 4 * kMiB}).get({}), 8000);
  EXPECT_LE(cached_bytes(cache), 4 * kMiB);
  EXPECT_GE(cached_bytes(cache), 2 * kMiB);
}

TEST_F(DiskCache, MakingRoomTouchesOnlyTheOldestFile) {
  const fs::path base = choose_cache_folder(cache);
  const mdsio::DiskCache disk({base}, 1000 * 4096 + (16 << 10));
  ReadStats stats;
  const auto store = [&](std::uint32_t piece) {
    return disk.store(base, {.key = {{piece, 0}, piece}, .bytes = "bytes"}, stats).had_room;
  };
  for (std::uint32_t piece = 0; piece < 1000; ++piece) ASSERT_TRUE(store(piece));
  // A listing would find this file, and count it.
  write_file(base / CacheKey{{0, 1}}.name(), std::string(kMiB, 'x'));
  for (std::uint32_t piece = 1000; piece < 1500; ++piece) {
    ASSERT_TRUE(store(piece));
    ASSERT_EQ(stats.evictions, piece - 999);
    ASSERT_FALSE(fs::exists(base / CacheKey{{piece - 1000, 0}, piece - 1000}.name()));
  }
  EXPECT_LE(count_entries(base / "queues"), 1000 / 128 + 2);
}

TEST_F(DiskCache, AFileInUseIsNotStoredAndCountedTwice) {
  const fs::path base = choose_cache_folder(cache);
  const mdsio::DiskCache disk({base}, 2 * 4096 + (16 << 10));
  ReadStats stats;
  const auto store = [&](std::uint32_t piece) {
    return disk.store(base, {.key = {{}, piece}, .bytes = "bytes", .is_wanted_mapped = true},
                      stats);
  };
  const auto first = store(0), again = store(0), other = store(1);
  EXPECT_EQ(again.file.value().bytes(), "bytes");
  EXPECT_TRUE(other.had_room);
}

TEST_F(DiskCache, AClaimThatWasMetLongAgoDoesNotCountAsWaitedFor) {
  using namespace std::chrono_literals;
  write(10, {});
  const SampleReader reader = remote();
  Fetcher fetcher(reader.cache(), {}, 1);
  ASSERT_TRUE(fetcher.claims().try_take({}));
  const auto takes_over = [&](std::chrono::seconds since_last_try) {
    return await_child(spawn([&] {
             const auto now = std::chrono::steady_clock::now();
             const SampleReader own = remote();
             Fetcher other(own.cache(), {}, 1);
             Fetcher::Work work(other, std::make_shared<WorkState>(
                                           WorkState{true, now - 1h, now - since_last_try}));
             if (!work.claim({}, 0)) throw Error("it is taken");
           })) == 0;
  };
  EXPECT_FALSE(takes_over(60s));
  EXPECT_TRUE(takes_over(-60s));
}

TEST_F(DiskCache, ProcessesKeepCompressedPiecesWhereOnlyThoseFit) {
  write(40'000, {.compression = "zstd", .max_samples = 1000});
  const ReadOptions options{.cache_limit = 60 * kMiB};
  ASSERT_GT(footprint(1000).total, *options.cache_limit);
  read_epoch(remote(options), 1000, 2);
  EXPECT_LE(cached_bytes(cache), *options.cache_limit);
  far->requests = 0;
  read_epoch(remote(options), 1000, 2);
  EXPECT_EQ(far->requests, 0);
}

TEST_F(DiskCache, AProcessWaitsForOneThatIsBehindWhileThatMoves) {
  const SharedCount slow, fast;
  const auto pacer = [&](const std::function<void(Pacer&)>& work) {
    return spawn([&] {
      alarm(25);
      const auto claims = Claims::in(cache);
      Pacer own(*claims, {.epoch = 7, .lead = 10});
      work(own);
    });
  };
  const pid_t behind = pacer([&](Pacer& own) {
    for (*slow = 1; *slow <= 50; own.advance(1)) {
      if (*fast > *slow + 10) throw std::logic_error("left behind");
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      ++*slow;
    }
    while (*fast < 1000) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  });
  while (*slow == 0) std::this_thread::yield();
  const pid_t ahead = pacer([&](Pacer& own) {
    for (; *fast < 1000; ++*fast) own.advance(1);
  });
  EXPECT_EQ(await_child(ahead), 0);
  EXPECT_EQ(await_child(behind), 0);
}

TEST_F(DiskCache, ShardsWithTheSameShortHashAreToldApart) {
  write(20, {.hashes = {{"xxh32"}}, .max_samples = 10});
  std::vector<ShardEntry> twins(2, shards->front());
  twins[1].raw.basename = "twin.mds";
  fs::copy(shard_path(0), data / "twin.mds");
  shards = std::make_shared<std::vector<ShardEntry>>(twins);
  for (const std::uint32_t shard : {0, 1}) check(remote().get({.shard = shard}), 0);
  EXPECT_EQ(cached_files(cache).size(), 2);
}

}  // namespace
}  // namespace mdsio::test
