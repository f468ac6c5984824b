// Damage, and datasets that are replaced, under readers that take shards by pieces.
#include <random>

#include <mdsio/dataset.h>
#include <mdsio/index.h>

#include "base/text.h"
#include "tests/cpp/read/fixture.h"

namespace mdsio::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Checks : public ReadTest, public ::testing::WithParamInterface<bool> {
 protected:
  Dataset open(DatasetOptions options = {}) const {
    options.batch_size = 16;
    options.shuffle = true;
    options.shuffle_window = options.shuffle_window.value_or(4 * kMiB);
    return Dataset({GetParam() ? Stream{.remote = far, .local = cache} : Stream{.local = data}},
                   options);
  }
  SampleReader reader() const { return GetParam() ? remote() : local(); }

  /// Returns the number of samples.
  static std::uint64_t drain(Epoch<Sample> epoch) {
    std::uint64_t count = 0;
    for (; epoch.next() != nullptr; ++count) continue;
    return count;
  }
  static void check_all(Epoch<Sample> epoch) {
    for (const Sample& sample : epoch) check(sample, epoch.index());
  }
};

TEST_P(Checks, NoSampleOfANewShardIsUsedBeforeItsCheck) {
  for (const bool hashed : {true, false}) {
    WriterOptions options{.max_samples = 2000, .mode = Mode::kOverwrite};
    if (!hashed) options.hashes.emplace();
    write(8000, options);
    flip_byte(shard_path(2), 2 * kMiB);
    EXPECT_ERROR(check_all(open().epoch(0)), CorruptData,
                 shard_path(2).filename().string() + ": the shard is damaged");
    check(reader().get(ref(4001)), 4001);
  }
}

TEST_P(Checks, AnOlderShardIsCheckedByItsHashInBothOrders) {
  write(8000, {.max_samples = 2000});
  remove_checksums();
  for (const std::size_t shard : {0, 1, 2, 3}) {
    fs::remove_all(cache);
    flip_byte(shard_path(shard), 3 * kMiB);
    const std::string message =
        shard_path(shard).filename().string() + ": the shard is damaged: its xxh3_64 hash is";
    EXPECT_ERROR(drain(open().epoch(0)), CorruptData, message);
    const Stream stream =
        GetParam() ? Stream{.remote = far, .local = cache} : Stream{.local = data};
    EXPECT_ERROR(drain(Dataset({stream}, {.shuffle = true}).epoch(0)), CorruptData, message);
    fs::remove_all(cache);
    EXPECT_ERROR(drain(Dataset({stream}).epoch(0)), CorruptData, message);
    flip_byte(shard_path(shard), 3 * kMiB);
    check_all(open().epoch(0));  // Nothing wrong was kept.
  }
}

TEST_P(Checks, CheckingAnOlderShardFetchesNothingMore) {
  write(8000, {.max_samples = 2000});
  remove_checksums();
  check_all(open().epoch(0));
  EXPECT_LE(far->bytes, stored_bytes() * 1.01);
}

TEST_P(Checks, AnOlderShardThatIsReadInPartGivesOneWarning) {
  write(8000, {.max_samples = 2000});
  EXPECT_EQ(drain(open({.epoch_size = 3000}).epoch(0)), 3000);
  EXPECT_THAT(take_warnings(), ::testing::IsEmpty());
  remove_checksums();
  fs::remove_all(cache);
  const Dataset dataset = open({.epoch_size = 3000});
  for (const std::uint64_t epoch : {0, 1}) EXPECT_EQ(drain(dataset.epoch(epoch)), 3000);
  EXPECT_THAT(take_warnings(), ElementsAre(HasSubstr("Run `mds checksum ")));
}

TEST_P(Checks, ADatasetThatIsWrittenAnewIsNeverMixedWithTheOld) {
  for (const char* codec : {"", "lz4"}) {
    for (const int kind : {0, 1, 2}) {  // New, new without hashes, and older without hashes.
      SCOPED_TRACE(cat(codec, kind));
      // Random rows make files of the same names and sizes.
      const auto write_anew = [&](std::uint64_t generation) {
        fs::remove_all(data);
        WriterOptions options{.columns = {{"x", "bytes"}}, .compression = codec, .max_samples = 30};
        if (kind > 0) options.hashes.emplace();
        Writer writer(data, options);
        std::mt19937_64 random(generation);
        std::vector<std::uint64_t> row(12'500);
        for (int i = 0; i < 600; ++i) {
          std::ranges::generate(row, std::ref(random));
          row[0] = row[0] << 1 | generation;
          writer.write({{"x", Bytes(reinterpret_cast<const char*>(row.data()), 8 * row.size())}});
        }
        writer.finish();
        shards = std::make_shared<std::vector<ShardEntry>>(read_index(data).shards);
        if (kind == 2) remove_checksums();
      };
      write_anew(0);
      const Dataset dataset = open({.shuffle_window = kMiB});
      dataset[0];
      write_anew(1);
      const auto read_all = [&] {
        for (const Sample& sample : dataset.epoch(0)) ASSERT_EQ(sample.encoded("x")[0] & 1, 0);
      };
      EXPECT_ERROR(read_all(), Conflict, "removed or written anew");
    }
  }
}

TEST_P(Checks, ARefreshAfterAnAppendDecodesOnlyWhatChanged) {
  write(7000, {.compression = "zstd", .max_samples = 2000});
  Dataset dataset = open();
  check_all(dataset.epoch(0));
  write(1, {.max_samples = 2000, .mode = Mode::kAppend}, 7000);
  const ReadCounters before = dataset.counters();
  dataset.refresh();
  check_all(dataset.epoch(1));
  const ReadCounters after = dataset.counters();
  if (GetParam()) {
    EXPECT_LE(after.bytes_fetched - before.bytes_fetched, shards->back().zip->bytes * 1.01);
  } else {
    EXPECT_EQ(after.bytes_decoded - before.bytes_decoded, shards->back().raw.bytes);
  }
}

INSTANTIATE_TEST_SUITE_P(, Checks, ::testing::Bool(), [](const auto& is_remote) {
  return is_remote.param ? "Remote" : "Local";
});

}  // namespace
}  // namespace mdsio::test
