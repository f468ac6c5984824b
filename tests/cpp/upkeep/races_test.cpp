// Compact, delete and verify beside other writers, in scripted orders.
#include <mutex>

#include <mdsio/gc.h>
#include <mdsio/index.h>
#include <mdsio/rewrite.h>
#include <mdsio/verify.h>

#include "tests/cpp/support/hooked_store.h"
#include "tests/cpp/support/ids.h"
#include "tests/cpp/support/support.h"

namespace mdsio::test {
namespace {

using ::testing::ElementsAre;

Ids without(Ids ids, std::int64_t id) {
  std::erase(ids, id);
  return ids;
}

class Races : public ::testing::Test {
 protected:
  // Four shards of three samples.
  Races() {
    for (int i = 0; i < 4; ++i) append(3, Tail::kNew);
  }

  void append(int count, Tail tail = Tail::kFill) {
    write_ids(out_, id_range(next_, next_ + count),
              {.size_limit = 1 << 20, .mode = Mode::kAppend, .tail = tail});
    next_ += count;
  }

  // Runs `rival` before each of the first `times` such operations.
  void before(std::string_view wanted, int times, const std::function<void()>& rival) {
    store_->before = [=, left = times](std::string_view operation, std::string_view) mutable {
      if (operation == wanted && left-- > 0) rival();
    };
  }

  // All that gc would remove was once committed.
  void expect_no_stray_file() const {
    const Index index = read_index(out_);
    EXPECT_EQ(files_in(folder_.path()).size(),
              1 + index.shards.size() + index.state.retired.size());
  }

  TempFolder folder_;
  Location out_ = folder_.path();
  std::shared_ptr<HookedStore> store_ = std::make_shared<HookedStore>(out_);
  std::int64_t next_ = 0;
};

TEST_F(Races, CompactLeavesATailThatWasFilledMeanwhile) {
  before("replace", 1, [&] { append(2); });
  const RewriteResult result = compact(store_);
  EXPECT_EQ(stored_ids(out_), id_range(0, 14));
  EXPECT_THAT(shard_counts(out_), ElementsAre(9, 5));
  EXPECT_EQ(result.old_shards, 3);
  EXPECT_EQ(result.samples, 14);
  expect_no_stray_file();
}

TEST_F(Races, CompactKeepsShardsThatWereAddedMeanwhile) {
  before("replace", 2, [&] { append(2, Tail::kNew); });
  compact(store_);
  EXPECT_EQ(stored_ids(out_), id_range(0, 16));
  EXPECT_THAT(shard_counts(out_), ElementsAre(12, 2, 2));
}

TEST_F(Races, DeleteFollowsATailThatWasFilledMeanwhile) {
  before("replace", 1, [&] { append(2); });
  delete_samples(store_, {{10, 11}}, 4);
  EXPECT_EQ(stored_ids(out_), without(id_range(0, 14), 10));
  EXPECT_THAT(shard_counts(out_), ElementsAre(3, 3, 3, 4));
  expect_no_stray_file();
}

TEST_F(Races, DeleteGetsPastAnAppenderThatWinsEveryRaceForTheTail) {
  store_->before = [&](std::string_view operation, std::string_view key) {
    if (operation == "create" && key.starts_with("shard.") && next_ < 30) append(1);
  };
  delete_samples(store_, {{10, 11}}, 4);
  EXPECT_LT(next_, 30);
  EXPECT_EQ(stored_ids(out_), without(id_range(0, next_), 10));
  expect_no_stray_file();
}

TEST_F(Races, AnAppenderDoesNotBringBackWhatWasDeletedFromItsTail) {
  Writer writer(out_, id_options({.mode = Mode::kAppend}));
  write_ids(writer, {12, 13});
  delete_samples(out_, {{10, 11}}, 4);
  writer.finish();
  EXPECT_EQ(stored_ids(out_), without(id_range(0, 14), 10));
}

TEST_F(Races, OfTwoRewritesTheSecondChangesNothing) {
  before("replace", 1, [&] { delete_samples(out_, {{0, 1}}, 4); });
  EXPECT_ERROR(compact(store_), Conflict, "revision 5 (delete) began a new lineage");
  EXPECT_EQ(stored_ids(out_), id_range(1, 12));
  expect_no_stray_file();
}

TEST_F(Races, CompactDoesNotCommitShardsThatGcTook) {
  before("replace", 1, [&] { collect_garbage(out_, {.older_than = {}}); });
  EXPECT_ERROR(compact(store_), Conflict, "may have removed this file");
  EXPECT_EQ(stored_ids(out_), id_range(0, 12));
}

TEST_F(Races, VerifyDoesNotTakeACollectedShardForDamage) {
  std::once_flag once;
  store_->before = [&](std::string_view operation, std::string_view) {
    if (operation != "stat") return;
    std::call_once(once, [&] {
      append(2);
      collect_garbage(out_, {.older_than = {}});
    });
  };
  const VerifyResult result = verify(store_);
  EXPECT_TRUE(result.bad.empty());
  EXPECT_EQ(result.samples, 14);
}

}  // namespace
}  // namespace mdsio::test
