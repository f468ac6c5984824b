// The parts of the remote stores that need no server.
#include <atomic>
#include <latch>
#include <thread>

#include "base/executor.h"
#include "base/text.h"
#include "base/wait.h"
#include "store/access.h"
#include "store/azure/azure_account.h"
#include "store/http/dates.h"
#include "store/remote/signing.h"
#include "store/s3/aws_config.h"
#include "tests/cpp/support/support.h"

namespace mdsio::net {
namespace {

using namespace std::chrono_literals;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

// The examples in Amazon's "Signature Calculations for the Authorization Header".
std::string sign_example(const char* target, Request request = {}) {
  request.url = Url::parse(cat("https://examplebucket.s3.amazonaws.com", target)).value();
  sign_v4(request, kS3Signature,
          {.id = "AKIAIOSFODNN7EXAMPLE", .secret = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"},
          "us-east-1", *parse_time("2013-05-24T00:00:00Z"));
  return request.headers.at("authorization");
}

TEST(Signing, MatchesAmazonsExamples) {
  EXPECT_EQ(sign_example("/test.txt", {.headers = {{"range", "bytes=0-9"}}}),
            "AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request, "
            "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date, "
            "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
  EXPECT_THAT(
      sign_example("/test%24file.text", {.method = "PUT",
                                         .headers = {{"date", "Fri, 24 May 2013 00:00:00 GMT"},
                                                     {"x-amz-storage-class", "REDUCED_REDUNDANCY"}},
                                         .text = "Welcome to Amazon S3."}),
      EndsWith("98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd"));
  EXPECT_THAT(sign_example("/?lifecycle"),
              EndsWith("fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543"));
  EXPECT_THAT(sign_example("/?prefix=J&max-keys=2"),
              EndsWith("34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"));
}

// The example in Microsoft's "Authorize with Shared Key".
TEST(Signing, MatchesMicrosoftsExample) {
  const Request request{
      .url = *Url::parse("https://myaccount.blob.core.windows.net/mycontainer"
                         "?restype=container&comp=metadata&timeout=20"),
      .headers = {{"x-ms-date", "Fri, 26 Jun 2015 23:39:12 GMT"}, {"x-ms-version", "2015-02-21"}}};
  EXPECT_EQ(shared_key_text(request, "myaccount"),
            "GET\n\n\n\n\n\n\n\n\n\n\n\nx-ms-date:Fri, 26 Jun 2015 23:39:12 GMT\n"
            "x-ms-version:2015-02-21\n/myaccount/mycontainer\ncomp:metadata\nrestype:container\n"
            "timeout:20");
}

TEST(Dates, ReadsEachServicesForm) {
  const Time time(1'435'361'952s);
  for (const char* text : {"2015-06-26T23:39:12Z", "2015-06-27T01:39:12+02:00", "1435361952",
                           "2015-06-26 23:39:12+00:00", "Fri, 26 Jun 2015 23:39:12 GMT"}) {
    EXPECT_EQ(parse_time(text), time) << text;
  }
  EXPECT_EQ(parse_time("2015-06-26T23:39:12.3456789Z"), time + 345ms);
  EXPECT_EQ(http_date(time), "Fri, 26 Jun 2015 23:39:12 GMT");
  for (const char* text : {"", "soon", "99999999999999999"}) EXPECT_FALSE(parse_time(text)) << text;
}

TEST(Open, NamesAFolderWithoutSecrets) {
  const std::pair<const char*, const char*> cases[] = {
      {"s3://b", "s3://b/k"},
      {"S3://b//a b/./c/", "s3://b/a b/c/k"},
      {"gs://b/a", "gs://b/a/k"},
      {"azure://me.blob.core.windows.net/c/a?sv=1&sig=hush",
       "azure://me.blob.core.windows.net/c/a/k"},
      {"hf://datasets/org/name@v1/a/", "hf://datasets/org/name@v1/a/k"},
      {"https://me:hush@Example.com:443/a/?sig=hush#x", "https://example.com/a/k"},
      {"file:///a/b", "/a/b/k"}};
  for (const auto& [url, name] : cases) EXPECT_EQ(Location(url).open()->url("k"), name);
}

TEST(Open, RefusesBadUrlsWithoutShowingThem) {
  const std::pair<const char*, const char*> cases[] = {
      {"oci://b@hush/a", "\"oci\" is not supported; use its S3 API"},
      {"sftp://me:hush@host/a", "\"sftp\" is not supported"},
      {"dbfs:/Volumes/a", "use the mounted path"},
      {"s3:/b/a", "pass a URL as a string"},
      {"s3://", "s3://bucket/folder"},
      {"s3://id:hush@b/a", "s3://bucket/folder"},
      {"gs://b/a/../c", "holds \"..\""},
      {"https://me:hush/hush@host/a", "%2F"},
      {"hf://org/name", "hf://datasets/org/name"}};
  for (const auto& [url, message] : cases) {
    const Location location(url);
    EXPECT_THAT([&] { location.open(); },
                ThrowsMessage<InvalidArgument>(AllOf(HasSubstr(message), Not(HasSubstr("hush")))));
  }
}

TEST(Open, ChecksSettings) {
  const auto open = [](const char* url, const char* name, const char* value) {
    return Location(url).open({Settings{{name, value}}});
  };
  for (const char* url : {"/a", "s3://b", "gs://b", "azure://me.blob.core.windows.net/c",
                          "hf://datasets/org/name", "http://127.0.0.1/a"}) {
    EXPECT_TRUE(open(url, "timeout", "1.5"));
    EXPECT_TRUE(open(url, "retries", "0"));
  }
  EXPECT_TRUE(open("/a", "anything", "1"));
  EXPECT_TRUE(open("s3://b", "region_name", "eu-west-1"));
  EXPECT_ERROR(open("s3://b", "regoin", "x"), InvalidArgument,
               "\"regoin\" in storage_options for s3://; the known ones are access_key_id, acl,");
  EXPECT_ERROR(open("s3://b", "timeout", "nan"), InvalidArgument, "seconds above 0");
  EXPECT_ERROR(open("s3://b", "retries", "-1"), InvalidArgument, "a whole number");
  EXPECT_ERROR(open("s3://b", "part_size", "1mb"), InvalidArgument, "from 5.0 MiB");
  EXPECT_ERROR(open("s3://b", "anonymous", "maybe"), InvalidArgument, "true or false");
  EXPECT_ERROR(open("s3://b", "region", "x/y"), InvalidArgument, "not the name of a region");
  EXPECT_ERROR(open("s3://b", "endpoint_url", "ftp://x"), InvalidArgument, "http or https");
}

TEST(S3, FindsTheBucketsAddress) {
  const auto find = [](const char* bucket, Settings settings) {
    const Config config("s3", {std::move(settings)}, {"addressing_style", "endpoint_url", "region"},
                        {});
    return (S3Address::find(config, bucket).url() / "k").text();
  };
  // The machine's own AWS settings must not count.
  for (const char* name : {"S3_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"})
    ::unsetenv(name);
  ::setenv("AWS_CONFIG_FILE", "/dev/null", 1);
  EXPECT_EQ(find("b", {{"region", "eu-west-1"}}), "https://b.s3.eu-west-1.amazonaws.com/k");
  EXPECT_EQ(find("a.b", {{"region", "cn-north-1"}}),
            "https://s3.cn-north-1.amazonaws.com.cn/a.b/k");
  EXPECT_EQ(find("b", {{"endpoint_url", "example.com/s3/"}}), "https://example.com/s3/b/k");
  EXPECT_EQ(find("b", {{"endpoint_url", "http://example.com:81"}, {"addressing_style", "virtual"}}),
            "http://b.example.com:81/k");
}

// The hosts are those of botocore's endpoint rules.
TEST(S3, KnowsTheHostsOfEachPartition) {
  for (const char* name :
       {"S3_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"}) {
    ::unsetenv(name);
  }
  ::setenv("AWS_CONFIG_FILE", "/dev/null", 1);
  const auto hosts = [](const char* region, const std::vector<const char*>& flags = {}) {
    for (const char* flag : flags) ::setenv(flag, "true", 1);
    const Config config("s3", {Settings{{"region", region}}}, {"region"}, {});
    for (const char* flag : flags) ::unsetenv(flag);
    const Url url = S3Address::find(config, "b").url();
    EXPECT_TRUE(is_amazon(url));
    return cat(url.host, ' ', sts_endpoint(config, region).host);
  };
  EXPECT_EQ(hosts("eusc-de-east-1"),
            "b.s3.eusc-de-east-1.amazonaws.eu sts.eusc-de-east-1.amazonaws.eu");
  EXPECT_EQ(hosts("us-isob-east-1"),
            "b.s3.us-isob-east-1.sc2s.sgov.gov sts.us-isob-east-1.sc2s.sgov.gov");
  EXPECT_EQ(hosts("us-east-2", {"AWS_USE_FIPS_ENDPOINT"}),
            "b.s3-fips.us-east-2.amazonaws.com sts-fips.us-east-2.amazonaws.com");
  EXPECT_EQ(hosts("us-gov-west-1", {"AWS_USE_FIPS_ENDPOINT"}),
            "b.s3-fips.us-gov-west-1.amazonaws.com sts.us-gov-west-1.amazonaws.com");
  EXPECT_EQ(hosts("eu-west-1", {"AWS_USE_DUALSTACK_ENDPOINT"}),
            "b.s3.dualstack.eu-west-1.amazonaws.com sts.eu-west-1.api.aws");
  ::setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1", 1);
  EXPECT_EQ(hosts("eu-west-1", {"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"}),
            "b.s3.eu-west-1.amazonaws.com sts.eu-west-1.amazonaws.com");
  EXPECT_TRUE(Location("s3://b--use1-az4--x-s3/a").open());
  ::unsetenv("AWS_ENDPOINT_URL");
  EXPECT_ERROR(Location("s3://b--use1-az4--x-s3/a").open(), InvalidArgument,
               "is an S3 Express directory bucket, which is not supported");
  EXPECT_ERROR(Location("s3://b.mrap/a").open(), InvalidArgument, "multi-region access point");
}

TEST(Azure, FindsTheAccountsEndpoint) {
  const auto find = [](const char* host, Settings settings) {
    const Config config("azure", {std::move(settings)},
                        {"account_name", "connection_string", "endpoint_url"}, {});
    const AzureAccount account = AzureAccount::find(config, host);
    return cat(account.name, ' ', account.endpoint.text());
  };
  const Settings china = {
      {"connection_string", "AccountName=cn;EndpointSuffix=core.chinacloudapi.cn;AccountKey=YQ=="}};
  EXPECT_EQ(find("", china), "cn https://cn.blob.core.chinacloudapi.cn/");
  EXPECT_EQ(find("me.dfs.core.windows.net", china), "me https://me.blob.core.windows.net/");
  EXPECT_EQ(find("", {{"account_name", "me"}}), "me https://me.blob.core.windows.net/");
  EXPECT_EQ(find("", {{"connection_string", "UseDevelopmentStorage=true"}}),
            "devstoreaccount1 http://127.0.0.1:10000/devstoreaccount1");
  EXPECT_ERROR(find("", {{"account_name", "a/b"}}), InvalidArgument, "account is not known");
}

class Renewal : public ::testing::Test {
 protected:
  Settings answer() {
    const int call = ++calls_;
    std::this_thread::sleep_for(20ms);
    if (down_) throw StoreError("the service is down");
    return {{"token", cat(call)}, {"expires_in", lifetime_}};
  }
  static Credential convert(const Settings& s) { return {.token = lookup(s, "token")}; }

  std::atomic<int> calls_ = 0;
  bool down_ = false;
  std::string lifetime_ = "3600";
  Config config_{"s3", {.credentials = [this] { return answer(); }}, {}, {"token"}};
  CredentialCache cache_{config_, {convert}};
};

TEST_F(Renewal, ManyThreadsCauseOneCall) {
  parallel_for(8, 8, [&](std::size_t) { EXPECT_EQ(cache_.get()->token, "1"); });
  const auto refused = cache_.get();
  parallel_for(8, 8, [&](std::size_t) { EXPECT_TRUE(cache_.renew(refused)); });
  EXPECT_EQ(calls_, 2);
}

TEST(LookUp, TheWaitForAnotherThreadEnds) {
  std::latch entered(1);
  std::latch released(1);
  const auto hang = [&] {
    entered.count_down();
    released.wait();
    return Settings{{"token", "late"}};
  };
  const Config config("s3", {{{"timeout", "0.02"}}, hang}, {}, {"token"});
  CredentialCache cache(
      config, {[](const Settings& s) { return Credential{.token = lookup(s, "token")}; }});
  std::jthread first([&] { cache.get(); });
  entered.wait();
  EXPECT_ERROR(cache.get(), StoreError, "another thread to return from the credentials callback");
  std::stop_source cancelled;
  cancelled.request_stop();
  {
    const StopScope scope(cancelled.get_token());
    EXPECT_THROW(cache.get(), Interrupted);
  }
  released.count_down();
  first.join();
  EXPECT_EQ(cache.get()->token, "late");
}

TEST_F(Renewal, ComesAheadOfTimeAndMayFail) {
  lifetime_ = "2";
  const auto first = cache_.get();
  down_ = true;
  std::this_thread::sleep_until(*first->expires - 950ms);
  EXPECT_EQ(cache_.get(), first);
  EXPECT_EQ(calls_, 2);
  std::this_thread::sleep_until(*first->expires);
  EXPECT_ERROR(cache_.get(), StoreError, "the service is down");
  down_ = false;
  EXPECT_EQ(cache_.get()->token, "4");
}

}  // namespace
}  // namespace mdsio::net
