// Reads in the background, and what all requests share: the event loop and its connections.
#include <sys/wait.h>

#include <latch>
#include <list>

#include "base/wait.h"
#include "tests/cpp/store/async_result.h"
#include "tests/cpp/store/scripted_server.h"
#include "tests/cpp/support/support.h"

namespace mdsio {
namespace {

using namespace std::chrono_literals;
using test::AsyncRead;
using test::Reply;
using test::ScriptedServer;
using ::testing::HasSubstr;

const std::string kTag = "ETag: \"a\"\r\n";
const Reply kWhole = Reply::of(200, "abcdefghij", kTag);
const Reply kRest = Reply::of(206, "efghij", "Content-Range: bytes 4-9/10\r\n" + kTag);
const Reply kSilence{"", Reply::kStall};

std::string read_async(const ScriptedServer& server, Settings settings = {}) {
  return AsyncRead(open(server, std::move(settings)), "k").bytes();
}

std::ptrdiff_t count_entries(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

bool eventually(const std::function<bool()>& holds) {
  for (int i = 0; i < 30'000; ++i) {
    if (holds()) return true;
    std::this_thread::sleep_for(1ms);
  }
  return false;
}

TEST(Background, RetriesAndResumes) {
  const ScriptedServer server({Reply::of(503), Reply::of(302, "", "Location: /moved\r\n"),
                               kWhole.cut(6), Reply::of(429), kRest});
  EXPECT_EQ(read_async(server), "abcdefghij");
  EXPECT_THAT(server.head(2), HasSubstr("GET /moved "));
  EXPECT_THAT(server.head(4), HasSubstr("range: bytes=4-\r"));
  EXPECT_ERROR(read_async(ScriptedServer({Reply::of(503)}), {{"retries", "2"}}), StoreError,
               "/d/k: cannot read: HTTP 503 (after 3 attempts)");
}

TEST(Background, OutlastsOneStall) {
  EXPECT_EQ(read_async(ScriptedServer({kWhole.cut(6, Reply::kStall), kRest}), {{"timeout", "1.5"}}),
            "abcdefghij");
  EXPECT_ERROR(read_async(ScriptedServer({kSilence}), {{"timeout", "0.3"}}), StoreError,
               "for 0.3 s (after 2 attempts)");
}

TEST(Background, GetsAllFromAServerWithoutRanges) {
  const ScriptedServer server({kWhole});
  AsyncRead range(open(server), "k", {2, 3});
  EXPECT_EQ(range.bytes(), "abcdefghij");
  EXPECT_EQ(range.first_offset, 0);
}

TEST(Background, DescribesTheObjectThatGaveTheBytes) {
  const ScriptedServer server({kWhole.cut(10), Reply::of(200, "xyz", "ETag: \"b\"\r\n")});
  AsyncRead replaced(open(server), "k");
  EXPECT_EQ(replaced.bytes(), "xyz");
  EXPECT_EQ(replaced.object.value().tag, "b");
  EXPECT_EQ(replaced.object.value().size, 3);
}

TEST(Background, RenewsCredentialsOffTheLoop) {
  const ScriptedServer issuer({Reply::of(200, "old"), Reply::of(200, "new")});
  const ScriptedServer server({Reply::of(401), kWhole});
  // On the loop's thread, this request would wait for ever.
  const auto fetch_token = [&] { return Settings{{"token", read_async(issuer)}}; };
  const auto store = Location(server.url()).open({.credentials = fetch_token});
  EXPECT_EQ(AsyncRead(store, "k").bytes(), "abcdefghij");
  EXPECT_THAT(server.head(1), HasSubstr("Bearer new"));

  const auto refuse = []() -> Settings { throw AccessDenied("no token today"); };
  EXPECT_ERROR(AsyncRead(Location(server.url()).open({.credentials = refuse}), "k").bytes(),
               AccessDenied, "no token today");
}

TEST(Background, ACancellationEndsEveryKindOfWait) {
  const auto threads = count_entries("/proc/self/task");
  for (const Reply& reply : {kSilence, Reply::of(503, "", "Retry-After: 200\r\n")}) {
    const ScriptedServer server({reply});
    const AsyncRead waiting(open(server, {{"timeout", "600"}}), "k");
    ASSERT_TRUE(eventually([&] { return !server.requests().empty(); }));
  }
  std::atomic<int> asleep = 0;
  const auto sleep = [&] {
    ++asleep;
    sleep_interruptibly(1h);
  };
  {
    const ScriptedServer server({kWhole});
    const auto slow_token = [&] {
      sleep();
      return Settings();
    };
    const AsyncRead for_a_token(Location(server.url()).open({.credentials = slow_token}), "k");
    const test::TempFolder folder;
    const auto local = Location(folder.path()).open();
    local->create("k", BytesPayload("x"));
    const AsyncRead on_a_thread(local, "k", {}, sleep);
    ASSERT_TRUE(eventually([&] { return asleep == 2; }));
  }
  EXPECT_TRUE(eventually([&] { return count_entries("/proc/self/task") <= threads; }));
}

TEST(EventLoop, TakesNoThreadForARequest) {
  constexpr int kReads = 200;
  const ScriptedServer server({kWhole.cut(6, Reply::kKeepAlive)});
  const auto store = open(server);
  const auto threads = count_entries("/proc/self/task");
  std::latch begun(kReads);
  std::list<AsyncRead> reads;
  for (int i = 0; i < kReads; ++i)
    reads.emplace_back(store, "k", Range(), [&] { begun.count_down(); });
  begun.wait();
  // The server has one for each connection. Ours are the loop's and those that found credentials.
  EXPECT_LE(count_entries("/proc/self/task"), threads + kReads + 5);
}

TEST(EventLoop, ClosesManyIdleConnections) {
  constexpr int kReads = 64;
  const ScriptedServer server({kWhole});
  const auto store = open(server);
  const auto descriptors = count_entries("/proc/self/fd");
  std::list<AsyncRead> reads;
  // They are started from the loop's thread, so that none ends before the last has begun.
  AsyncRead(store, "k", {}, [&] {
    for (int i = 0; i < kReads; ++i) reads.emplace_back(store, "k");
  }).bytes();
  for (AsyncRead& one : reads) EXPECT_EQ(one.bytes(), "abcdefghij");
  // Both ends of each connection are in this process.
  EXPECT_TRUE(
      eventually([&] { return count_entries("/proc/self/fd") < descriptors + 3 * kReads / 2; }));
  EXPECT_EQ(read_async(server), "abcdefghij");
}

TEST(EventLoop, ABlockedSinkHoldsUpNoOther) {
  std::string large;
  for (int i = 0; large.size() < 24 << 20; ++i) large += cat(i, ' ');
  const ScriptedServer slow({Reply::of(200, large)});
  const ScriptedServer other({Reply::of(200, large)});
  std::string bytes;
  open(slow)->read("k", {}, [&, caller = std::this_thread::get_id()](std::uint64_t, Bytes piece) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    if (bytes.empty()) {
      EXPECT_TRUE(read_async(other) == large);
      EXPECT_TRUE(open(other)->get("k", Range::kToEnd)->data.view() == large);
    }
    bytes += piece;
  });
  EXPECT_TRUE(bytes == large);
  EXPECT_EQ(slow.requests().size(), 1);
}

TEST(EventLoop, SendsAnUploadAgainIfItsConnectionWasDead) {
  const ScriptedServer server({kWhole, {"", Reply::kClose}, Reply::of(201, "", kTag)});
  const auto store =
      Location("azure://c/d")
          .open({{{"endpoint_url", server.url() + "/me"}, {"token", "t"}, {"retries", "0"}}});
  store->get("k", 10);
  EXPECT_EQ(store->create("k", BytesPayload(std::string(900'000, 'x'))), "\"a\"");
  EXPECT_EQ(server.requests().size(), 3);
}

TEST(EventLoop, GoesOnAcrossAFork) {
  const ScriptedServer server({kWhole.cut(6, Reply::kStall), kRest});
  const ScriptedServer other({kWhole});
  std::latch begun(1);
  std::once_flag once;
  auto running = std::make_unique<AsyncRead>(open(server, {{"timeout", "1.5"}}), "k", Range(), [&] {
    std::call_once(once, [&] { begun.count_down(); });
  });
  begun.wait();
  const pid_t child = ::fork();
  if (child == 0) {
    running.reset();
    ::_exit(read_async(other) == "abcdefghij" ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(running->bytes(), "abcdefghij");
  EXPECT_EQ(server.requests().size(), 2);
}

}  // namespace
}  // namespace mdsio
