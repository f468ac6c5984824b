// The HTTP layer against a server that misbehaves on cue.
#include <sys/wait.h>

#include <mdsio/store.h>

#include "base/wait.h"
#include "store/access.h"
#include "tests/cpp/store/scripted_server.h"
#include "tests/cpp/support/support.h"

namespace mdsio {
namespace {

using namespace std::chrono_literals;
using test::Reply;
using test::ScriptedServer;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

const std::string kTagA = "ETag: \"a\"\r\n";
const std::string kTagB = "ETag: \"b\"\r\n";

// With the offset of the first byte in front, if that is not 0.
std::string read(const ScriptedServer& server, Range range = {}, Settings settings = {}) {
  std::string bytes;
  std::optional<std::uint64_t> next;
  open(server, std::move(settings))->read("k", range, [&](std::uint64_t offset, Bytes piece) {
    if (!next && offset > 0) bytes = cat(offset, ':');
    EXPECT_EQ(offset, next.value_or(offset));
    next = offset + piece.size();
    bytes += piece;
  });
  return bytes;
}

Reply part(std::size_t from, const std::string& body, const std::string& headers = kTagA) {
  return Reply::of(
      206, body,
      cat("Content-Range: bytes ", from, '-', from + body.size() - 1, "/10\r\n", headers));
}

Reply redirect(const std::string& to) { return Reply::of(302, "", cat("Location: ", to, "\r\n")); }

TEST(Resume, AsksOnlyForWhatIsMissing) {
  const ScriptedServer server(
      {Reply::of(200, "abcdefghij", kTagA).cut(6), part(4, "efghij").cut(1), part(9, "j")});
  EXPECT_EQ(read(server, {}, {{"retries", "1"}}), "abcdefghij");
  EXPECT_THAT(server.head(1), HasSubstr("range: bytes=4-\r"));
  EXPECT_THAT(server.head(2), HasSubstr("range: bytes=9-\r"));
}

TEST(Resume, SkipsWhatAServerWithoutRangesRepeats) {
  const Reply whole = Reply::of(200, "abcdefghij", kTagA);
  EXPECT_EQ(read(ScriptedServer({whole.cut(6), whole}), {2, 3}), "abcdefghij");
  EXPECT_EQ(read(ScriptedServer({part(2, "cde").cut(2), whole}), {2, 3}), "2:cde");
}

TEST(Resume, GoesOnWhenAServerSendsLessThanAsked) {
  EXPECT_EQ(read(ScriptedServer({part(2, "cd"), part(4, "efg")}), {2, 5}), "2:cdefg");
  EXPECT_ERROR(read(ScriptedServer({part(2, "cd")}), {2, 5}), StoreError, "nothing from byte 4");
}

TEST(Resume, RefusesAnotherRange) {
  EXPECT_ERROR(read(ScriptedServer({part(3, "def")}), {2, 3}), StoreError, "another range");
}

TEST(Resume, NeverMixesTwoVersions) {
  const Reply begun = Reply::of(200, "abcdefghij", kTagA).cut(6);
  EXPECT_ERROR(read(ScriptedServer({begun, part(4, "EFGHIJ", kTagB)})), StoreError,
               "/d/k: the object changed");
  EXPECT_ERROR(read(ScriptedServer({begun, Reply::of(416)})), StoreError, "the object changed");

  const ScriptedServer server(
      {begun, part(4, "EFGHIJ", kTagB), Reply::of(200, "ABCDEFGHIJ", kTagB)});
  const auto object = open(server)->get("k", 100);
  EXPECT_EQ(object->data.view(), "ABCDEFGHIJ");
  EXPECT_EQ(object->version, "\"b\"");
}

TEST(Resume, ComparesTheBytesWhereThereIsNoTag) {
  const Reply whole = Reply::of(200, "abcdefghij");
  EXPECT_EQ(read(ScriptedServer({whole.cut(6), whole.cut(8), whole})), "abcdefghij");
  EXPECT_ERROR(read(ScriptedServer({whole.cut(6), Reply::of(200, "abcDEFGHIJ")})), StoreError,
               "the object changed");
}

TEST(Retry, OutlastsPassingErrors) {
  const ScriptedServer server({Reply::of(503),
                               {"", Reply::kClose},
                               Reply::of(429),
                               {"HTTP/1.1 200 OK\r\nContent-", Reply::kClose},
                               Reply::of(200, "x")});
  EXPECT_EQ(read(server), "x");
}

TEST(Retry, EndsWithTheCause) {
  const ScriptedServer server(
      {Reply::of(503, "<Error><Code>Busy</Code><Message>Try\x1b later.</Message></Error>")});
  EXPECT_ERROR(read(server, {}, {{"retries", "2"}}), StoreError,
               "/d/k: cannot read: HTTP 503 Busy: Try\\x1b later (after 3 attempts)");
  EXPECT_EQ(server.requests().size(), 3);
}

TEST(Retry, DoesNotRepeatARefusal) {
  const ScriptedServer server({Reply::of(403)});
  EXPECT_ERROR(read(server), AccessDenied, "No credentials were sent: tried storage_options");
  EXPECT_EQ(server.requests().size(), 1);
}

TEST(Retry, WaitsAsLongAsTheServerAsks) {
  const Time start = now();
  EXPECT_EQ(read(ScriptedServer({Reply::of(429, "", "Retry-After: 1\r\n"), Reply::of(200, "x")})),
            "x");
  EXPECT_GE(now() - start, 1s);
}

TEST(Stall, IsTriedOnceMoreWithinTheTimeout) {
  const Reply stalled = Reply::of(200, "abcdefghij", kTagA).cut(6, Reply::kStall);
  EXPECT_EQ(read(ScriptedServer({stalled, part(4, "efghij")}), {}, {{"timeout", "1.5"}}),
            "abcdefghij");

  const ScriptedServer silent({{"", Reply::kStall}});
  EXPECT_ERROR(read(silent, {}, {{"timeout", "0.3"}}), StoreError,
               cat("no progress from ", silent.host(), " for 0.3 s (after 2 attempts)"));
}

TEST(Stall, ASlowSinkIsNone) {
  const ScriptedServer server({Reply::of(200, std::string(8 << 20, 'x'))});
  std::uint64_t size = 0;
  open(server, {{"timeout", "0.5"}, {"retries", "0"}})->read("k", {}, [&](std::uint64_t, Bytes b) {
    if (size == 0) std::this_thread::sleep_for(700ms);
    size += b.size();
  });
  EXPECT_EQ(size, 8 << 20);
}

TEST(Stall, CanBeInterrupted) {
  for (const Reply& reply :
       {Reply{"", Reply::kStall}, Reply::of(503, "", "Retry-After: 200\r\n")}) {
    const ScriptedServer server({reply});
    const std::jthread reader([&](const std::stop_token& token) {
      const StopScope scope(token);
      EXPECT_THROW(read(server), Interrupted);
    });
    while (server.requests().empty()) std::this_thread::sleep_for(1ms);
  }
}

TEST(Redirect, KeepsCredentialsAtTheirOrigin) {
  const ScriptedServer other({Reply::of(200, "x")});
  const ScriptedServer home({redirect("../moved"), redirect(other.url() + "/cdn")});
  const auto store = Location(cat("http://me:p%40ss@", home.host(), "/d/?sig=hush"))
                         .open({{{"headers", "X-Api-Key: hush"}}});
  EXPECT_EQ(store->get("k", 10)->data.view(), "x");
  const auto signed_in =
      AllOf(HasSubstr("authorization: Basic bWU6cEBzcw=="), HasSubstr("x-api-key: hush"));
  EXPECT_THAT(home.head(0), AllOf(HasSubstr("GET /d/k?sig=hush "), signed_in));
  EXPECT_THAT(home.head(1), AllOf(HasSubstr("GET /moved?sig=hush "), signed_in));
  EXPECT_THAT(other.head(0), AllOf(Not(HasSubstr("hush")), Not(HasSubstr("authorization"))));
}

TEST(Redirect, EndsAtALoopOrAnotherProtocol) {
  EXPECT_ERROR(read(ScriptedServer({redirect("/d/k")})), StoreError, "too many redirects");
  EXPECT_ERROR(read(ScriptedServer({redirect("file:///dev/null")})), StoreError, "no HTTP URL");
}

TEST(Secrets, ReachNoMessage) {
  const ScriptedServer server({Reply::of(403, R"({"error": "bad token-1234 or signature-5678"})")});
  const auto store = Location(cat("http://me:password@", server.host(), "/d?sig=signature-5678"))
                         .open({{{"token", "token-1234"}}});
  EXPECT_EQ(store->url("k"), server.url() + "/d/k");
  EXPECT_THAT(
      [&] { store->get("k", 10); },
      ThrowsMessage<AccessDenied>(server.url() + "/d/k: cannot read: HTTP 403: bad *** or ***. "
                                                 "The credentials came from storage_options"));
}

TEST(Secrets, CannotAddHeaders) {
  const ScriptedServer server({Reply::of(200)});
  EXPECT_ERROR(read(server, {}, {{"token", "a\r\nX-More: b"}}), InvalidArgument, "line break");
  EXPECT_TRUE(server.requests().empty());
}

TEST(Stat, FallsBackOnGet) {
  const ScriptedServer server({Reply::of(405), part(0, "a")});
  EXPECT_EQ(open(server)->stat("k")->size, 10);
}

TEST(Connections, AreReusedButNotAcrossAFork) {
  const ScriptedServer server({Reply::of(200, "x")});
  read(server);
  read(server);
  const pid_t child = ::fork();
  if (child == 0) ::_exit(read(server) == "x" ? 0 : 1);
  ::waitpid(child, nullptr, 0);
  read(server);
  const auto requests = server.requests();
  ASSERT_EQ(requests.size(), 4);
  EXPECT_EQ(requests[1].connection, requests[0].connection);
  EXPECT_NE(requests[2].connection, requests[0].connection);
  EXPECT_EQ(requests[3].connection, requests[0].connection);
}

TEST(Web, IsReadOnly) {
  const ScriptedServer server({Reply::of(200)});
  EXPECT_ERROR(open(server)->check_writable(true), AccessDenied, "read-only");
  EXPECT_ERROR(open(server)->create("k", BytesPayload("")), AccessDenied, "read-only");
  EXPECT_ERROR(open(server)->list(), StoreError, "has no listing");
}

// Replies that the emulators never give.
std::shared_ptr<Store> open_s3(const ScriptedServer& server) {
  return Location("s3://b/d")
      .open({{{"endpoint_url", server.url()},
              {"region", "us-east-1"},
              {"access_key_id", "id"},
              {"secret_access_key", "secret"}}});
}

TEST(S3, LearnsTheBucketsRegion) {
  const ScriptedServer server(
      {Reply::of(301, "", "x-amz-bucket-region: eu-west-1\r\n"), Reply::of(200, "x")});
  const auto store = open_s3(server);
  store->get("k", 10);
  store->get("k", 10);
  EXPECT_EQ(server.requests().size(), 3);
  EXPECT_THAT(server.head(2), HasSubstr("/eu-west-1/s3/aws4_request"));
}

TEST(S3, SendsNoWriteToAnotherHost) {
  const ScriptedServer other({Reply::of(200)});
  const ScriptedServer home({Reply::of(307, "", cat("Location: ", other.url(), "/b/d/k\r\n"))});
  EXPECT_ERROR(open_s3(home)->create("k", BytesPayload("x")), StoreError, "redirects the write");
  EXPECT_TRUE(other.requests().empty());
}

TEST(S3, SurvivesAHangUpDuringAnUpload) {
  const ScriptedServer server(
      {{"HTTP/1.1 100 Continue\r\n\r\n", Reply::kClose}, Reply::of(412).cut(0)});
  EXPECT_FALSE(open_s3(server)->create("k", BytesPayload(std::string(12 << 20, 'x'))));
}

TEST(Azure, ALeaseIsNoLostRace) {
  const ScriptedServer server({Reply::of(412, "", "x-ms-error-code: LeaseIdMissing\r\n")});
  const auto store =
      Location("azure://c/d").open({{{"endpoint_url", server.url() + "/me"}, {"token", "t"}}});
  EXPECT_ERROR(store->create("k", BytesPayload("x")), StoreError, "HTTP 412 LeaseIdMissing");
}

TEST(Gcs, SendsAgainWhatTheServerDidNotKeep) {
  const ScriptedServer server(
      {Reply::of(200, "", "Location: /session\r\n"),
       Reply::of(308, "", "Range: bytes=0-4194303\r\nLocation: /session\r\n"),
       Reply::of(200, R"({"generation": "7", "size": "12582912"})")});
  const auto store =
      Location("gs://b/d")
          .open({{{"endpoint_url", server.url()}, {"token", "t"}, {"part_size", "5mb"}}});
  EXPECT_EQ(store->create("k", BytesPayload(std::string(12 << 20, 'x'))), "7");
  EXPECT_THAT(server.head(2), HasSubstr("content-range: bytes 4194304-12582911/12582912"));
}

}  // namespace
}  // namespace mdsio
