#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <atomic>
#include <thread>

#include <mdsio/index.h>
#include <mdsio/warning.h>
#include <mdsio/writer.h>

#include "reader/shard/scan.h"
#include "tests/cpp/support/hooked_store.h"
#include "tests/cpp/support/ids.h"
#include "tests/cpp/support/support.h"

namespace mdsio {
namespace {

using namespace test;

const WriterOptions kAppend{.mode = Mode::kAppend};

Ids joined(Ids a, const Ids& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

std::vector<std::string> shard_files(const std::filesystem::path& folder) {
  std::vector<std::string> files;
  for (const ShardEntry& shard : read_index(folder).shards) {
    files.push_back(read_file(folder / shard.file().basename));
  }
  return files;
}

RC_GTEST_PROP(Appends, GiveTheShardsOfOneRunHoweverItIsCut, ()) {
  const auto sizes = *rc::gen::container<std::vector<int>>(
      rc::gen::weightedOneOf<int>({{9, rc::gen::inRange(0, 300)}, {1, rc::gen::inRange(0, 3000)}}));
  const WriterOptions options{
      .columns = {{"data", "bytes"}},
      .compression = *rc::gen::element<std::string>("", "zstd", "lz4", "gz", "snappy"),
      .size_limit = *rc::gen::resize(100, rc::gen::inRange(300, 4000)),
      .max_samples = *rc::gen::element(0U, 0U, 1U, 7U),
      .mode = Mode::kAppend};
  const TempFolder folder;
  Writer whole(folder / "whole", options);
  Writer cut(folder / "cut", options);
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const int choice = *rc::gen::resize(100, rc::gen::inRange(0, 16));
    if (choice == 0) cut.commit();
    if (choice == 1) {
      cut.finish();
      cut = Writer(folder / "cut", options);
    }
    const std::string data = words(sizes[i], i);
    whole.write({{"data", data}});
    cut.write({{"data", data}});
  }
  whole.finish();
  cut.finish();
  RC_ASSERT(shard_files(folder / "cut") == shard_files(folder / "whole"));
}

class WriterTest : public testing::Test {
 protected:
  Ids ids() const { return stored_ids(folder.path()); }
  // Waits for a job's own commit.
  void await_revision(std::uint64_t revision) const {
    while (!exists(folder / "index.json") || read_index(folder.path()).state.revision < revision) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }

  TempFolder folder;
  std::shared_ptr<HookedStore> store = std::make_shared<HookedStore>(folder.path());
};

TEST_F(WriterTest, NothingShowsBeforeACommitOrAfterAnAbort) {
  {
    Writer writer(folder.path(), id_options());
    write_ids(writer, id_range(0, 100));
    EXPECT_FALSE(exists(folder / "index.json"));
    writer.commit();
    write_ids(writer, id_range(100, 300));
  }
  EXPECT_EQ(ids(), id_range(0, 100));
  EXPECT_EQ(files_in(folder.path()).size(), shard_counts(folder.path()).size() + 1);
}

TEST_F(WriterTest, AnUploadThatFailsForGoodChangesNothing) {
  write_ids(folder.path(), id_range(0, 50));
  const auto before = files_in(folder.path());
  std::atomic<int> tries = 0;
  store->before = [&](std::string_view operation, std::string_view key) {
    if (operation != "create" || !key.starts_with("shard.00003")) return;
    ++tries;
    throw StoreError("503 slow down");
  };
  Writer writer(store, id_options({.mode = Mode::kAppend, .retry = 3}));
  EXPECT_ERROR((write_ids(writer, id_range(50, 300)), writer.finish()), StoreError,
               "503 slow down");
  EXPECT_ERROR(writer.finish(), StoreError, "503 slow down");
  writer.abort();
  EXPECT_EQ(tries, 4);
  EXPECT_EQ(files_in(folder.path()), before);
  EXPECT_EQ(ids(), id_range(0, 50));
}

TEST_F(WriterTest, ASecondCreatorIsRefusedAtOpenOrAtItsCommit) {
  Writer late(store, id_options());
  write_ids(folder.path(), id_range(0, 100));
  const auto before = files_in(folder.path());
  EXPECT_ERROR(Writer(store, id_options()), AlreadyExists, R"(mode="append")");
  write_ids(late, id_range(100, 200));
  EXPECT_ERROR(late.finish(), AlreadyExists, R"(mode="overwrite")");
  EXPECT_EQ(files_in(folder.path()), before);
  EXPECT_EQ(ids(), id_range(0, 100));
}

TEST_F(WriterTest, WritesThatAreSentTwiceCountOnce) {
  store->resend = true;
  write_ids(store, id_range(0, 100));
  write_ids(store, id_range(100, 200), kAppend);
  EXPECT_EQ(ids(), id_range(0, 200));
}

TEST_F(WriterTest, ATailThatAnotherWriterFilledIsNotRepeated) {
  write_ids(folder.path(), id_range(0, 5));
  Writer slow(folder.path(), id_options(kAppend));
  write_ids(slow, id_range(100, 200));
  write_ids(folder.path(), id_range(5, 10), kAppend);
  slow.finish();
  EXPECT_EQ(ids(), joined(id_range(0, 10), id_range(100, 200)));
  // The index, its shards, and the one retired tail.
  EXPECT_EQ(files_in(folder.path()).size(), shard_counts(folder.path()).size() + 2);
}

TEST_F(WriterTest, ColumnsAreCheckedAgainAfterALostRace) {
  Writer slow(folder.path(), {.columns = {{"label", "int"}}, .mode = Mode::kAppend});
  slow.write({{"label", 1}});
  write_ids(folder.path(), id_range(0, 5));
  EXPECT_ERROR(slow.finish(), InvalidArgument, R"("label" (int) is new; "id" (int) is missing)");
  EXPECT_EQ(ids(), id_range(0, 5));
}

TEST_F(WriterTest, ATailIsNeverSplitAndANewTailReadsNothing) {
  write_ids(folder.path(), id_range(0, 20));
  write_ids(folder.path(), {20}, {.size_limit = 400, .mode = Mode::kAppend});
  store->before = [](std::string_view operation, auto) { EXPECT_NE(operation, "read"); };
  write_ids(store, {21}, {.mode = Mode::kAppend, .tail = Tail::kNew});
  EXPECT_THAT(shard_counts(folder.path()), testing::ElementsAre(20, 1, 1));
}

TEST_F(WriterTest, ADamagedTailIsNotCopied) {
  write_ids(folder.path(), id_range(0, 20));
  std::string shard = read_file(folder / "shard.00000.mds");
  shard.back() = 'y';
  write_file(folder / "shard.00000.mds", shard);
  EXPECT_ERROR(write_ids(folder.path(), {20}, kAppend), CorruptData,
               "shard.00000.mds: the shard is damaged: its xxh3_64 hash is");
  EXPECT_THAT(files_in(folder.path()), testing::ElementsAre("index.json", "shard.00000.mds"));
}

TEST_F(WriterTest, AJobResumesWhereItsOwnCommitsEnded) {
  write_ids(folder.path(), id_range(0, 7));
  {
    Writer crashed(folder.path(), id_options({.job = "crawl"}));
    write_ids(crashed, id_range(7, 100));
    await_revision(2);
  }
  Writer writer(folder.path(), {.job = "crawl"});
  EXPECT_ERROR(write_ids(writer, {0}), InvalidArgument, "Ask resume_from or cursor");
  const auto stored = static_cast<std::int64_t>(writer.resume_from());
  EXPECT_GT(stored, 0);
  EXPECT_EQ(ids(), id_range(0, 7 + stored));
  write_ids(writer, id_range(7 + stored, 200));
  writer.finish();
  EXPECT_EQ(ids(), id_range(0, 200));

  const std::string index = read_file(folder / "index.json");
  Writer again(folder.path(), {.job = "crawl"});
  EXPECT_EQ(again.resume_from(), 193);
  again.finish();
  EXPECT_EQ(read_file(folder / "index.json"), index);
}

TEST_F(WriterTest, OfTwoWritersOfOneJobTheSecondIsRefused) {
  const WriterOptions job = id_options({.job = "crawl", .auto_commit = false});
  Writer first(folder.path(), job);
  Writer second(folder.path(), job);
  write_ids(first, id_range(0, 10));
  write_ids(second, id_range(0, 10));
  first.commit("page 2");
  EXPECT_ERROR(second.finish(), Conflict, R"(the job "crawl" was continued by another writer)");
  EXPECT_EQ(Writer(folder.path(), job).cursor(), "page 2");
  EXPECT_EQ(ids(), id_range(0, 10));
}

TEST_F(WriterTest, OverwriteKeepsTheOldUntilItsCommitAndThenNothingOfIt) {
  write_ids(folder.path(), id_range(0, 100), {.job = "old"});
  Writer writer(folder.path(), id_options({.mode = Mode::kOverwrite}));
  write_ids(writer, id_range(500, 600));
  EXPECT_EQ(ids(), id_range(0, 100));
  writer.commit();
  write_ids(writer, id_range(600, 601));
  writer.finish();
  EXPECT_EQ(ids(), id_range(500, 601));
  EXPECT_THAT(read_index(folder.path()).state.jobs, testing::IsEmpty());
  EXPECT_EQ(files_in(folder.path()).size(), shard_counts(folder.path()).size() + 2);
}

TEST_F(WriterTest, ASlowStoreHoldsTheWriterBack) {
  std::atomic<bool> stalled = true;
  store->before = [&](std::string_view operation, auto) {
    if (operation == "create") stalled.wait(true);
  };
  std::atomic<int> taken = 0;
  std::thread producer([&] {
    Writer writer(store, id_options({.max_samples = 1, .max_workers = 3}));
    for (; taken < 20; ++taken) write_ids(writer, {taken});
    writer.finish();
  });
  while (taken < 4) std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  EXPECT_EQ(taken, 4);  // Three on their way, and one being filled.
  stalled = false;
  stalled.notify_all();
  producer.join();
  EXPECT_EQ(ids(), id_range(0, 20));
}

TEST_F(WriterTest, SamplesAcrossPiecesComeBackWhole) {
  std::vector<std::string> written;
  for (const std::size_t size : {0, 1 << 20, (1 << 20) - 8, 3'000'000, 5})
    written.push_back(words(size, size));
  for (const char* codec : {"", "zstd", "lz4"}) {
    Writer writer(folder.path(),
                  {.columns = {{"a", "bytes"}}, .compression = codec, .mode = Mode::kOverwrite});
    for (const std::string& data : written) writer.write({{"a", data}});
    writer.finish();
    std::vector<std::string> read;
    scan_shard(*store, read_index(folder.path()).shards.at(0),
               [&](Bytes sample) { read.emplace_back(sample.substr(4)); });
    EXPECT_TRUE(read == written) << codec;
  }
}

TEST_F(WriterTest, FieldsAreMatchedByName) {
  static int warnings = 0;
  const WarningHandler old = set_warning_handler([](const std::string&) { ++warnings; });
  Writer writer(folder.path(), id_options());
  writer.write({{"text", "a"}, {"extra", 1}, {"id", 0}});
  writer.write({{"id", 1}, {"text", "b"}, {"more", 1}});
  EXPECT_ERROR(writer.write({{"id", 2}}), InvalidValue, R"(sample 2: column "text" is missing)");
  EXPECT_ERROR(writer.write({{"id", 2}, {"text", ""}, {"id", 3}}), InvalidValue, "given twice");
  writer.finish();
  EXPECT_ERROR(write_ids(writer, {2}), InvalidArgument, "the writer is finished");
  set_warning_handler(old);
  EXPECT_EQ(warnings, 1);
  EXPECT_EQ(ids(), id_range(0, 2));
}

}  // namespace
}  // namespace mdsio
