// Whatever is thrown during a commit, its shards stay unless it is certainly refused.
#include <mdsio/index.h>
#include <mdsio/rewrite.h>

#include "index/commit.h"
#include "tests/cpp/support/hooked_store.h"
#include "tests/cpp/support/ids.h"
#include "tests/cpp/support/support.h"

namespace mdsio::test {
namespace {

template <class Exception>
class Uncertain : public ::testing::Test {
 protected:
  Uncertain() {
    for (int i = 0; i < 3; ++i) write_ids(out, {i}, {.mode = Mode::kAppend, .tail = Tail::kNew});
  }

  // The index is written, and `Exception` comes in place of the reply and of all later ones.
  void throw_after_the_write() {
    store->after = [this](std::string_view operation, std::string_view) {
      if (operation == "replace" && !is_written.exchange(true)) throw Exception("in the reply");
    };
    store->before = [this](std::string_view operation, std::string_view) {
      if (is_written && operation == "get") throw Exception("in the second look");
    };
  }

  TempFolder folder;
  Location out = folder.path();
  std::shared_ptr<HookedStore> store = std::make_shared<HookedStore>(out);
  std::atomic<bool> is_written = false;
};

using Exceptions = ::testing::Types<InvalidArgument, Conflict, AlreadyExists, CorruptData,
                                    AccessDenied, Interrupted, std::runtime_error>;
TYPED_TEST_SUITE(Uncertain, Exceptions);

TYPED_TEST(Uncertain, AnAppendKeepsItsShards) {
  this->throw_after_the_write();
  if constexpr (std::is_base_of_v<Error, TypeParam> && !std::is_same_v<TypeParam, Interrupted>) {
    EXPECT_THROW(write_ids(this->store, {3}, {.mode = Mode::kAppend}), UnknownOutcome);
  } else {
    EXPECT_THROW(write_ids(this->store, {3}, {.mode = Mode::kAppend}), TypeParam);
  }
  EXPECT_EQ(stored_ids(this->out), id_range(0, 4));
}

TYPED_TEST(Uncertain, ACompactKeepsItsShards) {
  this->throw_after_the_write();
  EXPECT_ANY_THROW(compact(this->store));
  EXPECT_THAT(shard_counts(this->out), ::testing::ElementsAre(3));
  EXPECT_EQ(stored_ids(this->out), id_range(0, 3));
}

TEST(Refusal, IsNotCertainWhileAnEarlierAttemptMayLand) {
  const TempFolder folder;
  write_ids(folder.path(), {0});
  HookedStore store(folder.path());
  store.before = [](std::string_view operation, std::string_view) {
    if (operation == "replace") throw StoreError("timed out");
  };
  IndexSnapshot snapshot = load_existing(store);
  int attempts = 0, refusals = 0;
  const Change change = [&](IndexEdit&) { return ++attempts == 1 ? true : throw Conflict("no"); };
  EXPECT_THROW(commit(store, snapshot, "append", change, [&] { ++refusals; }), UnknownOutcome);
  EXPECT_EQ(refusals, 0);
  EXPECT_THROW(commit(store, snapshot, "append", change, [&] { ++refusals; }), Conflict);
  EXPECT_EQ(refusals, 1);
}

}  // namespace
}  // namespace mdsio::test
