// Parsing the index, and the commit.
#include <mdsio/gc.h>

#include "index/commit.h"
#include "index/history.h"
#include "index/index_json.h"
#include "index/revisions.h"
#include "tests/cpp/support/hooked_store.h"
#include "tests/cpp/support/ids.h"
#include "tests/cpp/support/support.h"

namespace mdsio {
namespace {

using namespace test;

class IndexTest : public testing::Test {
 protected:
  IndexTest() { write_ids(folder.path(), id_range(0, 100)); }

  void edit(std::string_view from, std::string_view to) const {
    std::string text = read_file(folder / "index.json");
    const std::size_t at = text.rfind(from);
    ASSERT_NE(at, std::string::npos) << from;
    write_file(folder / "index.json", text.replace(at, from.size(), to));
  }
  void append(std::int64_t begin, std::int64_t end) const {
    write_ids(folder.path(), id_range(begin, end), {.mode = Mode::kAppend});
  }
  // A change that shows how often it was applied.
  bool count_up(Store& store) const {
    IndexSnapshot snapshot = load_snapshot(store);
    return commit(store, snapshot, "test", [](IndexEdit& edit) {
      ++edit.index.state.jobs["count"].samples;
      return true;
    });
  }
  std::uint64_t count() const { return read_index(folder.path()).state.jobs["count"].samples; }

  TempFolder folder;
  HookedStore hooked{folder.path()};
};

TEST_F(IndexTest, DamageIsNamed) {
  const std::string good = read_file(folder / "index.json");
  const std::tuple<const char*, const char*, const char*> cases[] = {
      {R"("version": 2})", R"("version": 3})", "only version 2 can be read, not 3"},
      {R"("version": 2})", R"("version": 2)", "not JSON: the text ends early at line 1, column"},
      {R"("version": 2})", R"("version": 2} {})", "more text follows"},
      {R"("format": "mds")", R"("format": "csv")", R"(entry 3: the shard's format is "csv")"},
      {R"("shard.00003.mds")", R"("../x.mds")", R"("../x.mds" is outside the dataset)"},
      {R"("shard.00003.mds")", R"("/etc/passwd")", "is outside the dataset"},
      {R"("samples": )", R"("samples": -)", R"(entry 3: "samples": )"},
      {R"("samples": )", R"("samples": 99999)", "bytes cannot hold"},
      {R"("bytes": )", R"("bytes": 99999999)", "limit of 4 GiB"},
      {R"("str")", R"("")", R"(column "text": an encoding cannot have the name "")"},
      {"[8, null]", "[0, null]", "cannot have 0 bytes"},
      {R"(["id", "text"])", R"(["id"])", "differ in length"},
      {R"("compression": null)", R"("compression": "zstd")", "must both be null"},
      {R"("compression": null)", R"("compression": "rar")", R"(unknown compression "rar")"},
      {R"("shards")", R"("parts")", "not an MDS index"},
      {R"("jobs":{})", R"("jobs":7)", R"("mdsio": )"}};
  for (const auto& [from, to, message] : cases) {
    write_file(folder / "index.json", good);
    edit(from, to);
    EXPECT_ERROR(read_index(folder.path()), CorruptData, message);
    EXPECT_ERROR(append(0, 1), CorruptData, (folder / "index.json").string());
  }
  for (std::size_t size = 0; size < good.size(); size += 7) {
    write_file(folder / "index.json", good.substr(0, size));
    EXPECT_THROW(read_index(folder.path()), CorruptData) << size;
  }
}

TEST_F(IndexTest, AnEditThatKeepsTheListKeepsOurStateAndTheUsersKeys) {
  const std::string lineage = read_index(folder.path()).state.lineage;
  edit(R"({"mdsio")", "\xEF\xBB\xBF{\r\n  \"note\" : {\"by\": [1, \"é\"]} ,\r\n\"mdsio\"");
  append(100, 110);
  const Index index = read_index(folder.path());
  EXPECT_EQ(index.state.lineage, lineage);
  EXPECT_EQ(index.state.revision, 2);
  EXPECT_EQ(index.other_keys.at("note"), R"({"by": [1, "é"]})");
}

TEST_F(IndexTest, AnEditedListWinsOverOurState) {
  Index index = read_index(folder.path());
  const std::string old = serialize_index(index);
  const std::string lineage = index.state.lineage;
  index.shards.erase(index.shards.begin());
  const std::string shorter = serialize_index(index);
  write_file(folder / "index.json",
             old.substr(0, old.find("\"shards\"")) + shorter.substr(shorter.find("\"shards\"")));

  const Index edited = read_index(folder.path());
  EXPECT_EQ(edited.state.revision, 0);
  EXPECT_NE(edited.state.lineage, lineage);
  append(100, 110);
  const Index appended = read_index(folder.path());
  EXPECT_EQ(appended.state.lineage, edited.state.lineage);
  EXPECT_EQ(version_of_revision(hooked, appended, 0),
            (DatasetVersion{edited.state.lineage, edited.samples()}));
}

TEST_F(IndexTest, WhatACommitWouldLoseIsReadOnly) {
  const std::string good = read_file(folder / "index.json");
  edit(R"("version":1)", R"("version":3)");
  EXPECT_EQ(stored_ids(folder.path()), id_range(0, 100));
  EXPECT_ERROR(append(0, 1), InvalidArgument, "a newer mdsio wrote it");
  write_file(folder / "index.json", good);
  edit(R"("samples": )", R"("tokens": 5, "samples": )");
  EXPECT_EQ(stored_ids(folder.path()), id_range(0, 100));
  EXPECT_ERROR(append(0, 1), InvalidArgument, R"(the unknown key "tokens")");
}

TEST_F(IndexTest, DatasetsWithoutHashesAndWithOneIndexDifferInLineage) {
  std::vector<Index> indexes;
  for (const int first : {0, 50}) {
    const auto path = folder / std::to_string(first);
    write_ids(path, id_range(first, first + 10), {.hashes = std::vector<std::string>()});
    write_file(path / "index.json", serialize_index({.shards = read_index(path).shards}));
    indexes.push_back(read_index(path));
  }
  EXPECT_EQ(indexes[0].shards, indexes[1].shards);
  EXPECT_NE(indexes[0].state.lineage, indexes[1].state.lineage);
}

TEST_F(IndexTest, ACommitHappensOnceWhenItsReplyIsLost) {
  hooked.after = [](auto, auto) { throw StoreError("connection reset"); };
  EXPECT_TRUE(count_up(hooked));
  hooked.after = nullptr;
  hooked.resend = true;
  EXPECT_TRUE(count_up(hooked));
  EXPECT_EQ(count(), 2);
}

TEST_F(IndexTest, ACommitThatLosesARaceIsMadeAgain) {
  int races = 3;
  hooked.before = [&](std::string_view operation, auto) {
    if (operation == "replace" && races-- > 0) count_up(*Location(folder.path()).open());
  };
  count_up(hooked);
  EXPECT_EQ(count(), 4);
}

TEST_F(IndexTest, TheOutcomeIsUnknownWhereTheLogCannotTell) {
  hooked.after = [&](auto, auto) {
    hooked.before = [](auto, auto) { throw StoreError("the network is down"); };
    throw StoreError("connection reset");
  };
  EXPECT_ERROR(count_up(hooked), UnknownOutcome, "the network is down");

  hooked.before = nullptr;
  hooked.after = [&](auto, auto) {
    Index index = read_index(folder.path());
    index.state.revision += 2000;
    index.state.log = {{.id = "later", .revision = index.state.revision}};
    write_file(folder / "index.json", serialize_index(index));
    throw StoreError("connection reset");
  };
  EXPECT_ERROR(count_up(hooked), UnknownOutcome, "the log no longer reaches back");
  EXPECT_EQ(count(), 2);
}

TEST_F(IndexTest, AnEarlierRevisionIsTheFirstSamples) {
  const auto before = shard_counts(folder.path());
  append(100, 200);
  const Index index = read_index(folder.path());
  const DatasetVersion pin = version_of_revision(hooked, index, 1);
  EXPECT_EQ(pin.samples, 100);
  EXPECT_EQ(find_revision(hooked, index, {1})->index.shards.size(), before.size());
  EXPECT_FALSE(find_version(hooked, index, {"other", 100}));
  EXPECT_FALSE(find_version(hooked, index, {pin.lineage, 201}));
  EXPECT_ERROR(version_of_revision(hooked, index, 9), InvalidArgument, "the log has 1 to 2");
}

TEST_F(IndexTest, GcWaitsAndThenTakesOnlyOurs) {
  append(100, 110);
  for (const char* name : {"NOTES.txt", "shard.notes.mds", "part/shard.00000.mds"}) {
    write_file(folder / name, "mine");
  }
  write_file(folder / "shard.00009.0123456789ab.mds", "never committed");
  const GcResult early = collect_garbage(folder.path());
  EXPECT_THAT(early.files, testing::IsEmpty());
  EXPECT_EQ(early.waiting_files, 2);

  const std::size_t before = files_in(folder.path()).size();
  EXPECT_THAT(collect_garbage(folder.path(), {.older_than = {}}).files,
              testing::ElementsAre("shard.00003.mds", "shard.00009.0123456789ab.mds"));
  EXPECT_EQ(files_in(folder.path()).size(), before - 2);
  EXPECT_EQ(stored_ids(folder.path()), id_range(0, 110));
}

TEST_F(IndexTest, AShardThatGcChoseIsNeverCommitted) {
  const auto store = std::make_shared<HookedStore>(folder.path());
  // The collection commits its cut-off, and stops before it has removed anything.
  const auto collector = std::make_shared<HookedStore>(folder.path());
  collector->before = [](std::string_view operation, auto) {
    if (operation == "remove") throw StoreError("paused");
  };
  store->before = [&](std::string_view operation, auto) {
    if (operation != "replace") return;
    EXPECT_THROW(collect_garbage(collector, {.older_than = {}}), StoreError);
  };
  EXPECT_ERROR(write_ids(store, id_range(100, 110), {.mode = Mode::kAppend}), Conflict,
               "may have removed this file before its commit");
  EXPECT_EQ(stored_ids(folder.path()), id_range(0, 100));
}

}  // namespace
}  // namespace mdsio
