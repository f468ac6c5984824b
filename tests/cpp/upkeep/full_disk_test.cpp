// gc on a disk that has no room for its commit.
#include <mdsio/gc.h>
#include <mdsio/index.h>

#include "base/file.h"
#include "tests/cpp/support/hooked_store.h"
#include "tests/cpp/support/ids.h"
#include "tests/cpp/support/support.h"

namespace mdsio::test {
namespace {

class FullDisk : public ::testing::Test {
 protected:
  FullDisk() { write_ids(out, {0}); }

  // The index cannot be written until a file has been removed. `meanwhile` then runs once.
  void fill(const std::function<void()>& meanwhile = [] {}) {
    store->before = [=, has_room = false, has_run = false](std::string_view operation,
                                                           std::string_view) mutable {
      has_room |= operation == "remove";
      if (operation != "replace") return;
      if (!has_room) throw DiskFull("no space");
      if (!std::exchange(has_run, true)) meanwhile();
    };
  }
  GcResult collect() const { return collect_garbage(store, {.older_than = {}}); }

  // Stores a shard, and returns the index that its writer has yet to commit.
  std::string begin_append() const {
    const std::string before = read_file(folder / "index.json");
    write_ids(out, {1}, {.mode = Mode::kAppend, .tail = Tail::kNew});
    std::string after = read_file(folder / "index.json");
    write_file(folder / "index.json", before);
    return after;
  }

  TempFolder folder;
  Location out = folder.path();
  std::shared_ptr<HookedStore> store = std::make_shared<HookedStore>(out);
};

TEST_F(FullDisk, ReplacedTailsGoFirst) {
  write_ids(out, {1}, {.mode = Mode::kAppend});
  fill();
  EXPECT_EQ(collect().files.size(), 1);
  EXPECT_EQ(files_in(folder.path()).size(), 2);
  EXPECT_TRUE(read_index(out).state.retired.empty());
}

TEST_F(FullDisk, TheShardsOfAWriterThatFilledItGoToo) {
  begin_append();
  fill();
  EXPECT_EQ(collect().files.size(), 1);
  EXPECT_EQ(files_in(folder.path()).size(), 2);
}

TEST_F(FullDisk, AShardThatIsCommittedMeanwhileIsPutBack) {
  const std::string index = begin_append();
  fill([&] { write_file(folder / "index.json", index); });
  EXPECT_TRUE(collect().files.empty());
  EXPECT_EQ(stored_ids(out), id_range(0, 2));
}

TEST_F(FullDisk, WithoutACutOffNoUncommittedShardIsLost) {
  const std::string index = begin_append();
  store->before = [](std::string_view operation, std::string_view) {
    if (operation == "replace") throw DiskFull("no space");
  };
  EXPECT_THROW(collect(), DiskFull);
  write_file(folder / "index.json", index);
  EXPECT_EQ(stored_ids(out), id_range(0, 2));
}

}  // namespace
}  // namespace mdsio::test
