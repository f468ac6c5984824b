// What every Store must do. By itself this runs on a local folder. test_remote_conformance.py runs
// it on each server, by setting:
//
//   MDSIO_TEST_URL     an empty folder; the usual variables give its endpoint and credentials
//   MDSIO_TEST_FOLDER  for a read-only store, the local folder that it serves
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <list>
#include <random>
#include <thread>

#include <mdsio/store.h>

#include "base/executor.h"
#include "base/text.h"
#include "store/access.h"
#include "tests/cpp/store/async_result.h"
#include "tests/cpp/support/support.h"

namespace mdsio {
namespace {

using test::async_stat;
using test::AsyncRead;
using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::IsEmpty;

constexpr std::size_t kMiB = 1 << 20;

const std::vector<std::string> kOddKeys = {"a b.mds", "a%20b", "a%b",         "a&b<c>'\"",  "a+b",
                                           "a=b/c=d", "a?b#c", "café/日本語", "~a*(1),;:@$"};

std::string noise(std::size_t size, unsigned seed) {
  std::minstd_rand random(seed);
  std::string block(65'521, '\0');  // A prime, so that no two parts of an upload are alike.
  for (char& c : block) c = static_cast<char>(random());
  std::string bytes;
  while (bytes.size() < size) bytes.append(block, 0, size - bytes.size());
  return bytes;
}

class Conformance : public ::testing::Test {
 protected:
  Conformance() {
    const std::string name = ::testing::UnitTest::GetInstance()->current_test_info()->name();
    const char* url = std::getenv("MDSIO_TEST_URL");
    const char* folder = std::getenv("MDSIO_TEST_FOLDER");
    root_ = url != nullptr ? url : scratch_.path().string();
    store_ = Location(cat(root_, '/', name)).open();
    filler_ = folder != nullptr ? Location(cat(folder, '/', name)).open() : store_;
  }

  void put(std::string_view key, Bytes bytes) {
    ASSERT_TRUE(filler_->create(key, BytesPayload(bytes))) << key;
  }
  std::string content(std::string_view key) {
    const auto object = store_->get(key, Range::kToEnd);
    return object ? std::string(object->data.view()) : "(missing)";
  }
  std::string read(std::string_view key, Range range) {
    std::string bytes;
    store_->read(key, range, [&](std::uint64_t offset, Bytes piece) {
      EXPECT_EQ(offset, range.offset + bytes.size());
      bytes += piece;
    });
    return bytes;
  }
  std::vector<std::string> keys(std::string_view prefix = {}) {
    std::vector<std::string> found;
    for (const ObjectInfo& object : store_->list(prefix)) found.push_back(object.key);
    return found;
  }

  test::TempFolder scratch_;
  std::string root_;
  std::shared_ptr<Store> store_;
  std::shared_ptr<Store> filler_;
};

using ConformanceRead = Conformance;
using ConformanceList = Conformance;
using ConformanceWrite = Conformance;

TEST_F(ConformanceRead, GetsWholeObjects) {
  const std::string large = noise(3 * kMiB + 1, 1);
  put("empty", "");
  put("deep/er/large", large);
  EXPECT_EQ(content("empty"), "");
  EXPECT_TRUE(content("deep/er/large") == large);
  EXPECT_TRUE(read("deep/er/large", {}) == large);
}

TEST_F(ConformanceRead, AMissingObjectIsNothingOrNotFound) {
  put("other", "x");
  EXPECT_FALSE(store_->get("gone", 100));
  EXPECT_FALSE(store_->stat("gone"));
  for (const Range range : {Range{}, Range{5, 10}, Range{0, 0}}) {
    EXPECT_ERROR(read("gone", range), NotFound, store_->url("gone"));
  }
}

TEST_F(ConformanceRead, RefusesAnObjectPastTheLimit) {
  put("ten", "0123456789");
  EXPECT_TRUE(store_->get("ten", 10));
  EXPECT_ERROR(store_->get("ten", 9), CorruptData, "ten: the file has 10 B; the limit is 9 B");
}

TEST_F(ConformanceRead, PassesThePartOfARangeThatExists) {
  put("ten", "0123456789");
  put("empty", "");
  EXPECT_EQ(read("ten", {0, 1}), "0");
  EXPECT_EQ(read("ten", {3, 4}), "3456");
  EXPECT_EQ(read("ten", {9, 1}), "9");
  EXPECT_EQ(read("ten", {.offset = 7}), "789");
  EXPECT_EQ(read("ten", {7, 100}), "789");
  EXPECT_EQ(read("ten", {7, Range::kToEnd - 1}), "789");
  EXPECT_EQ(read("ten", {3, 0}), "");
  EXPECT_EQ(read("ten", {10, 5}), "");
  EXPECT_EQ(read("ten", {11, 5}), "");
  EXPECT_EQ(read("ten", {Range::kToEnd - 5, 100}), "");
  EXPECT_EQ(read("empty", {}), "");
  EXPECT_EQ(read("empty", {0, 5}), "");
  EXPECT_ERROR(read_range(*store_, "ten", {7, 4}), CorruptData, "ends before byte 11");
}

TEST_F(ConformanceRead, ServesManyThreads) {
  const std::string bytes = noise(kMiB, 2);
  put("shard", bytes);
  parallel_for(48, 8, [&](std::size_t i) {
    const Range range{i * 20'011, 1 + i * 1'999};
    EXPECT_TRUE(read("shard", range) == bytes.substr(range.offset, range.length)) << i;
  });
}

TEST_F(ConformanceRead, StatsAnObject) {
  put("ten", "0123456789");
  put("empty", "");
  const auto info = store_->stat("ten");
  ASSERT_TRUE(info);
  EXPECT_EQ(info->key, "ten");
  EXPECT_EQ(info->size, 10);
  EXPECT_NE(info->tag, "");
  EXPECT_LT(std::chrono::abs(now() - info->modified), std::chrono::minutes(5));
  EXPECT_EQ(store_->stat("empty").value().size, 0);
  const Object object = store_->get("ten", 10).value();
  EXPECT_EQ(object.tag, info->tag);
  EXPECT_EQ(object.modified, info->modified);
}

TEST_F(ConformanceRead, TakesOddKeysLiterally) {
  for (const std::string& key : kOddKeys) put(key, key);
  for (const std::string& key : kOddKeys) {
    EXPECT_EQ(content(key), key);
    EXPECT_EQ(read(key, {1, 2}), key.substr(1, 2));
    EXPECT_EQ(store_->stat(key).value().size, key.size());
  }
}

TEST_F(ConformanceRead, RefusesKeysOutsideTheFolder) {
  for (const char* key : {"../x", "a/../../x", "/etc/passwd"}) {
    EXPECT_ERROR(store_->get(key, 100), InvalidArgument, "outside the folder");
    EXPECT_ERROR(store_->stat(key), InvalidArgument, "outside the folder");
  }
}

TEST_F(ConformanceRead, PassesOnWhatTheSinkThrows) {
  put("shard", noise(kMiB, 3));
  const auto sink = [](std::uint64_t, Bytes) { throw std::out_of_range("from the sink"); };
  EXPECT_ERROR(store_->read("shard", {}, sink), std::out_of_range, "from the sink");
  EXPECT_EQ(content("shard").size(), kMiB);
}

TEST_F(ConformanceRead, WorksOnBothSidesOfAFork) {
  put("parent", "p");
  put("child", "c");
  ASSERT_EQ(content("parent"), "p");
  const auto reads = [&](const char* key) {
    for (int i = 0; i < 20; ++i) {
      if (content(key) != std::string(1, key[0])) return false;
    }
    return true;
  };
  const pid_t child = ::fork();
  if (child == 0) ::_exit(reads("child") ? 0 : 1);
  EXPECT_TRUE(reads("parent"));
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(ConformanceRead, ReadsRangesInTheBackground) {
  const std::string bytes = noise(kMiB, 6);
  put("shard", bytes);
  std::vector<Range> ranges = {{}, {3, 0}, {kMiB - 1, 5}, {kMiB, 5}};
  for (std::size_t i = 0; i < 12; ++i) ranges.push_back({i * 80'021, 1 + i * 9'973});
  std::list<AsyncRead> reads;
  for (const Range range : ranges) reads.emplace_back(store_, "shard", range);
  for (const Range range : ranges) {
    EXPECT_TRUE(reads.front().bytes() == bytes.substr(range.offset, range.length)) << range.offset;
    reads.pop_front();
  }
}

TEST_F(ConformanceRead, DescribesAnObjectInTheBackground) {
  put("a/b/ten", "0123456789");
  const auto inner = substore(substore(store_, "a"), "b");
  const ObjectInfo expected = inner->stat("ten").value();
  AsyncRead read(inner, "ten", {2, 3});
  EXPECT_EQ(read.bytes(), "234");
  std::vector<ObjectInfo> infos = {async_stat(inner, "ten").value()};
  if (!store_->local_path({})) infos.push_back(read.object.value());
  for (const ObjectInfo& info : infos) {
    EXPECT_EQ(std::tie(info.key, info.size, info.tag, info.modified),
              std::tie(expected.key, expected.size, expected.tag, expected.modified));
  }
}

TEST_F(ConformanceRead, ReportsErrorsFromTheBackground) {
  put("ten", "0123456789");
  EXPECT_FALSE(async_stat(store_, "gone"));
  EXPECT_ERROR(AsyncRead(store_, "gone").bytes(), NotFound, store_->url("gone"));
  EXPECT_ERROR(AsyncRead(store_, "../x").bytes(), InvalidArgument, "outside the folder");
  EXPECT_ERROR(async_stat(store_, "../x"), InvalidArgument, "outside the folder");
  const auto fail = [] { throw std::out_of_range("from the sink"); };
  EXPECT_ERROR(AsyncRead(store_, "ten", {}, fail).bytes(), std::out_of_range, "from the sink");
}

TEST_F(ConformanceRead, CallsNothingAfterACancellation) {
  put("shard", noise(kMiB, 7));
  std::atomic<int> current = 0;
  for (int round = 0; round < 20; current = ++round) {
    const auto check = [&current, round](auto&&...) { EXPECT_EQ(current, round); };
    const auto read = start_read(store_, "shard", {}, {check, check, check});
    const auto stat = start_stat(store_, "shard", check);
    std::this_thread::sleep_for(std::chrono::microseconds(round * round * 15));
  }
  EXPECT_EQ(AsyncRead(store_, "shard").bytes().size(), kMiB);
}

TEST_F(ConformanceList, ListsByPrefixInOrder) {
  EXPECT_THAT(keys(), IsEmpty());
  for (const char* key : {"b", "a/2", "a/10/x", "a.b", "ab"}) put(key, key);
  EXPECT_THAT(keys(), ElementsAre("a.b", "a/10/x", "a/2", "ab", "b"));
  EXPECT_THAT(keys("a/"), ElementsAre("a/10/x", "a/2"));
  EXPECT_THAT(keys("a/1"), ElementsAre("a/10/x"));
  EXPECT_THAT(keys("c/"), IsEmpty());
  EXPECT_EQ(store_->list("a/1").at(0).size, 6);
  // A folder is not the start of its neighbour's name.
  EXPECT_THAT(Location(root_ + "/ListsBy").open()->list(), IsEmpty());
}

TEST_F(ConformanceList, ListsOddKeys) {
  for (const std::string& key : kOddKeys) put(key, "x");
  EXPECT_THAT(keys(), ElementsAreArray(kOddKeys));
  for (const std::string& key : kOddKeys) EXPECT_THAT(keys(key), ElementsAre(key));
}

TEST_F(ConformanceList, ListsPastOnePage) {
  std::vector<std::string> names;
  for (int i = 1000; i < 2030; ++i) names.push_back(cat("k+", i));
  parallel_for(names.size(), 8, [&](std::size_t i) { put(names[i], ""); });
  EXPECT_TRUE(keys() == names);
}

TEST_F(ConformanceWrite, CreatesOnlyOnce) {
  const auto version = store_->create("a", BytesPayload("first"));
  ASSERT_TRUE(version);
  EXPECT_FALSE(store_->create("a", BytesPayload("second")));
  EXPECT_FALSE(store_->create("a", BytesPayload(noise(3 * kMiB, 4))));
  EXPECT_EQ(content("a"), "first");
  EXPECT_EQ(store_->get("a", 100)->version, *version);
}

TEST_F(ConformanceWrite, ReplacesOnlyTheExpectedVersion) {
  const Version first = store_->create("a", BytesPayload("1")).value();
  const std::string tag = store_->stat("a")->tag;
  const auto second = store_->replace("a", "22", first);
  ASSERT_TRUE(second);
  EXPECT_EQ(store_->get("a", 100)->version, *second);
  EXPECT_FALSE(store_->replace("a", "stale", first));
  EXPECT_FALSE(store_->replace("a", "blind", ""));
  EXPECT_EQ(content("a"), "22");
  EXPECT_NE(store_->stat("a")->tag, tag);
  EXPECT_EQ(store_->list().at(0).tag, store_->stat("a")->tag);
  EXPECT_LT(std::chrono::abs(now() - store_->list().at(0).modified), std::chrono::minutes(5));
}

TEST_F(ConformanceWrite, ARemovedObjectStaysGone) {
  const Version version = store_->create("a", BytesPayload("1")).value();
  store_->remove("a");
  store_->remove("a");
  EXPECT_FALSE(store_->replace("a", "2", version));
  EXPECT_EQ(content("a"), "(missing)");
}

TEST_F(ConformanceWrite, RacingWritersLoseNoUpdate) {
  std::atomic<int> creators = 0;
  parallel_for(6, 6, [&](std::size_t) {
    creators += store_->create("count", BytesPayload("0")) ? 1 : 0;
    for (int done = 0; done < 5;) {
      const Object old = store_->get("count", 100).value();
      const std::string next = cat(std::stoi(std::string(old.data.view())) + 1);
      done += store_->replace("count", next, old.version) ? 1 : 0;
    }
  });
  EXPECT_EQ(creators, 1);
  EXPECT_EQ(content("count"), "30");
}

TEST_F(ConformanceWrite, CreatesLargeObjectsOnlyOnce) {
  const std::string bytes = noise(17 * kMiB + 3, 5);
  put("a b+c", bytes);
  put("small", "x");
  EXPECT_FALSE(store_->create("a b+c", BytesPayload(Bytes(bytes).substr(1))));
  EXPECT_FALSE(store_->create("small", BytesPayload(bytes)));
  EXPECT_TRUE(content("a b+c") == bytes);
  EXPECT_EQ(content("small"), "x");
}

TEST_F(ConformanceWrite, AFailingPayloadLeavesNothing) {
  struct Failing final : Payload {
    std::string bytes;
    std::uint64_t size() const override { return bytes.size(); }
    void read(Range range, const ByteSink& sink) const override {
      if (range.length >= size() - range.offset) throw std::out_of_range("from the payload");
      BytesPayload(bytes).read(range, sink);
    }
  } payload;
  for (const std::size_t size : {2 * kMiB, 17 * kMiB}) {
    payload.bytes.resize(size);
    EXPECT_ERROR(store_->create("a", payload), std::out_of_range, "from the payload");
  }
  EXPECT_THAT(keys(), IsEmpty());
}

TEST_F(ConformanceWrite, TheCheckBeforeWritingLeavesNothing) {
  store_->check_writable(false);
  EXPECT_THAT(keys(), IsEmpty());
}

}  // namespace
}  // namespace mdsio
