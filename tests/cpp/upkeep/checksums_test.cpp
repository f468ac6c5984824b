// The files of block checksums under faults and races.
#include <gtest/gtest.h>

#include <atomic>

#include <mdsio/checksum.h>
#include <mdsio/gc.h>
#include <mdsio/index.h>
#include <mdsio/rewrite.h>

#include "tests/cpp/support/hooked_store.h"
#include "tests/cpp/support/ids.h"
#include "tests/cpp/support/support.h"

namespace mdsio {
namespace {

using namespace test;
using testing::ElementsAre;

// Without a hash, even a small shard needs checksums.
WriterOptions unhashed(WriterOptions options = {}) {
  options.hashes.emplace();
  return id_options(std::move(options));
}

class ChecksumsTest : public testing::Test {
 protected:
  void expect_checked(const Ids& ids) const {
    const VerifyResult result = verify(folder.path());
    EXPECT_THAT(result.bad, testing::IsEmpty());
    EXPECT_EQ(result.shards_without_checksums, 0);
    EXPECT_EQ(stored_ids(folder.path()), ids);
  }

  // The checksums of a shard with the size and count of that of ids 0 to 9, and other bytes.
  void leave_stale_checksums() const {
    write_ids(folder.path(), id_range(50, 60), unhashed());
    std::filesystem::remove(folder / "index.json");
    std::filesystem::remove(folder / "shard.00000.mds");
  }

  TempFolder folder;
  std::shared_ptr<HookedStore> store = std::make_shared<HookedStore>(folder.path());
};

TEST_F(ChecksumsTest, SurviveLostRepliesAndResentWrites) {
  std::atomic<int> replies = 0;
  store->after = [&](auto, std::string_view key) {
    if (key.ends_with(".sums") && replies++ == 0) throw StoreError("connection reset");
  };
  write_ids(store, id_range(0, 100), unhashed());
  EXPECT_EQ(files_in(folder.path()).size(), 2 * shard_counts(folder.path()).size() + 1);
  store->resend = true;
  write_ids(store, id_range(100, 200), {.mode = Mode::kAppend});
  expect_checked(id_range(0, 200));
}

TEST_F(ChecksumsTest, AShardIsNotPublishedWithoutThem) {
  store->before = [](std::string_view operation, std::string_view key) {
    if (operation == "create" && key == "shard.00001.mds.sums") throw StoreError("disk full");
  };
  EXPECT_ERROR(write_ids(store, id_range(0, 100), unhashed()), StoreError, "disk full");
  EXPECT_THAT(files_in(folder.path()), testing::IsEmpty());
}

TEST_F(ChecksumsTest, StaleOnesAreReplaced) {
  leave_stale_checksums();
  write_ids(folder.path(), id_range(0, 10), unhashed());
  EXPECT_THAT(files_in(folder.path()),
              ElementsAre("index.json", "shard.00000.mds", "shard.00000.mds.sums"));
  expect_checked(id_range(0, 10));
}

TEST_F(ChecksumsTest, StaleOnesDoNotStayBesideAShardThatNeedsNone) {
  leave_stale_checksums();
  write_ids(folder.path(), id_range(0, 10));
  EXPECT_THAT(files_in(folder.path()), ElementsAre("index.json", "shard.00000.mds"));
}

TEST_F(ChecksumsTest, ACompressedShardAvoidsTheNameOfStaleOnes) {
  leave_stale_checksums();
  write_ids(folder.path(), id_range(0, 10), {.compression = "gz"});
  EXPECT_NE(read_index(folder.path()).shards.at(0).raw.basename, "shard.00000.mds");
  EXPECT_THAT(collect_garbage(folder.path(), {.older_than = {}}).files,
              ElementsAre("shard.00000.mds.sums"));
}

TEST_F(ChecksumsTest, AWriterThatLosesANameLeavesTheWinnersAlone) {
  leave_stale_checksums();
  Writer late(folder.path(), unhashed());
  write_ids(folder.path(), id_range(0, 10), unhashed());
  write_ids(late, id_range(100, 110));
  EXPECT_THROW(late.finish(), AlreadyExists);
  EXPECT_EQ(files_in(folder.path()).size(), 3);
  expect_checked(id_range(0, 10));
}

TEST_F(ChecksumsTest, CollectingAnOrphanRefusesNoWriter) {
  write_ids(folder.path(), id_range(0, 10), unhashed());
  const auto orphan = folder / "shard.00007.mds.sums";
  write_file(orphan, "orphan");
  last_write_time(orphan, last_write_time(orphan) + std::chrono::hours(1));
  Writer writer(folder.path(), {.mode = Mode::kAppend});
  write_ids(writer, id_range(10, 20));
  EXPECT_THAT(collect_garbage(folder.path(), {.older_than = {}}).files,
              ElementsAre("shard.00007.mds.sums"));
  writer.finish();
  expect_checked(id_range(0, 20));
}

TEST_F(ChecksumsTest, AddingThemFollowsAShardThatIsReplacedAndCollected) {
  write_ids(folder.path(), id_range(0, 10));
  bool raced = false;
  store->before = [&](std::string_view operation, auto) {
    if (operation != "read" || std::exchange(raced, true)) return;
    write_ids(folder.path(), id_range(10, 12), {.mode = Mode::kAppend});
    collect_garbage(folder.path(), {.older_than = {}});
  };
  const ChecksumResult result = add_checksums(store);
  EXPECT_THAT(result.bad, testing::IsEmpty());
  EXPECT_EQ(result.added, 1);
  const std::string shard = read_index(folder.path()).shards.at(0).raw.basename;
  EXPECT_THAT(files_in(folder.path()), ElementsAre("index.json", shard, shard + ".sums"));
}

TEST_F(ChecksumsTest, TwoRunsMayAddThemAtOnce) {
  write_ids(folder.path(), id_range(0, 10));
  store->before = [&](std::string_view operation, auto) {
    if (operation == "create") add_checksums(folder.path());
  };
  EXPECT_THAT(add_checksums(store).bad, testing::IsEmpty());
  EXPECT_EQ(add_checksums(folder.path()).added, 0);
  expect_checked(id_range(0, 10));
}

}  // namespace
}  // namespace mdsio
