// Google Cloud Storage, through its JSON API. With an HMAC key it uses the XML API, because the
// JSON API accepts none. A Version is an object's generation.
//
// Google caches a publicly readable object for an hour, whatever the request's headers say and
// whoever signs it. So get() names the generation, and an index is stored with "no-store".
#include "base/random.h"
#include "base/text.h"
#include "store/access.h"
#include "store/gcs/google_credentials.h"
#include "store/http/dates.h"
#include "store/remote/backends.h"
#include "store/remote/bucket_store.h"
#include "store/remote/download.h"
#include "store/remote/signing.h"

namespace mdsio::net {
namespace {

constexpr std::uint64_t kChunkUnit = 256 << 10;
constexpr int kMaxIdleChunks = 5;
// How often get() starts again because the object was replaced between its two requests.
constexpr int kMaxReplacements = 100;
constexpr const char* kUncachedMetadata =
    R"({"cacheControl":"no-store","contentType":"application/octet-stream"})";

// Of a dataset's files, only the index changes under its name.
bool is_uncached(std::string_view key) { return key.ends_with(".json"); }

// The body of a "multipart" upload, the only single request of the JSON API that takes metadata.
class UncachedUpload final : public Payload {
 public:
  explicit UncachedUpload(const Payload& data) : data_(data) {}

  std::string content_type() const { return "multipart/related; boundary=" + boundary_; }
  std::uint64_t size() const override { return head_.size() + data_.size() + tail_.size(); }
  void read(Range range, const ByteSink& sink) const override {
    const BytesPayload head(head_);
    const BytesPayload tail(tail_);
    for (const Payload* part : std::initializer_list<const Payload*>{&head, &data_, &tail}) {
      const std::uint64_t skipped = std::min(range.offset, part->size());
      const std::uint64_t length = std::min(range.length, part->size() - skipped);
      if (length > 0) part->read({skipped, length}, sink);
      range = {range.offset - skipped, range.length - length};
    }
  }

 private:
  const Payload& data_;
  std::string boundary_ = random_token(32);
  std::string head_ =
      cat("--", boundary_, "\r\nContent-Type: application/json\r\n\r\n", kUncachedMetadata,
          "\r\n--", boundary_, "\r\nContent-Type: application/octet-stream\r\n\r\n");
  std::string tail_ = cat("\r\n--", boundary_, "--\r\n");
};

ObjectInfo describe_object(const Node& object) {
  return {.key = object["name"].text,
          .size = parse_unsigned(object["size"].text).value_or(0),
          .tag = object["generation"].text,
          .modified = parse_time(object["updated"].text).value_or(now())};
}

// Range: bytes=0-1234
std::uint64_t bytes_kept(const Response& response) {
  const std::string range = response.header("range");
  const auto last = parse_unsigned(range.substr(range.find('-') + 1));
  return last ? *last + 1 : 0;
}

class GcsStore final : public BucketStore {
 public:
  GcsStore(const BucketPath& path, Config settings)
      : BucketStore("gs://" + path.text(), path, std::move(settings), google_credentials()),
        project_(config().get("user_project")) {
    auto endpoint = config().address("endpoint_url", {});
    if (!endpoint) endpoint = config().address({}, {"STORAGE_EMULATOR_HOST"}, "http");
    endpoint_ = endpoint.value_or(Url{.scheme = "https", .host = "storage.googleapis.com"});
  }

  std::optional<Object> get(std::string_view key, std::uint64_t limit) override {
    std::string gone;
    for (int replacements = 0; replacements < kMaxReplacements; ++replacements) {
      const Description current = describe_steps(key).run();
      if (!current.info || current.info->tag == gone) return std::nullopt;
      // A server that is not Google's may have no generations.
      Pairs query;
      if (parse_unsigned(current.info->tag)) query.emplace_back("generation", current.info->tag);
      if (auto object = get_with(key, limit, query)) return object;
      gone = current.info->tag;
    }
    fail({"read", key}, "it is replaced faster than it can be read");
  }

  Procedure<std::optional<ObjectInfo>> stat_steps(std::string_view key) override {
    const Description current = co_await describe_steps(key);
    if (current.is_encoded) co_return co_await measure_steps(key);
    co_return current.info;
  }

 private:
  struct Description {
    std::optional<ObjectInfo> info;
    bool is_encoded = false;  ///< The size is then not that of the file.
  };

  Procedure<Description> describe_steps(std::string_view key) {
    check_key(key);
    co_await credential_steps();
    Description result;
    if (xml()) {
      result.info = co_await RemoteStore::stat_steps(key);
      co_return result;
    }
    const Action action{"look up", key};
    const MakeRequest make = [&] {
      Request request{.url = object_url(key), .headers = {{"cache-control", "no-cache"}}};
      // A random value in this free-form parameter keeps a cache from answering.
      if (latest_credential()->empty()) request.url.query = "quotaUser=" + random_token(12);
      return request;
    };
    const Response response = co_await send_steps(action, make);
    if (is_missing(action, response)) co_return result;
    const Node object = parse_document(response.body);
    ObjectInfo& info = result.info.emplace(describe_object(object));
    if (info.tag.empty()) fail(action, "the reply describes no object; check the endpoint");
    info.key = key;
    // A download tells the time in whole seconds, and the two must agree.
    info.modified = std::chrono::floor<std::chrono::seconds>(info.modified);
    result.is_encoded = needs_decoding(object["contentEncoding"].text, key);
    co_return result;
  }

  bool xml() { return !latest_credential()->secret.empty(); }

  Url objects_url(std::string_view api) const { return endpoint_ / api / path().bucket / "o"; }

  Url object_url(std::string_view key) override {
    if (xml()) return endpoint_ / path().bucket / object_name(key);
    Url url = objects_url("storage/v1/b");
    url.path += '/' + percent_encode(object_name(key));
    return url;
  }

  Request locate(std::string_view key, bool fresh) override {
    Pairs query;
    if (!xml()) query.emplace_back("alt", "media");
    // For stat(), which may go through the cache too. The XML API ignores unknown parameters.
    if (!fresh && (xml() || is_uncached(key))) {
      query.emplace_back(xml() ? "nocache" : "quotaUser", random_token(12));
    }
    return {.url = object_url(key).with(query)};
  }

  std::optional<Url> custom_endpoint() const override {
    return endpoint_.host.ends_with(".googleapis.com") ? std::nullopt : std::optional(endpoint_);
  }

  void sign(Request& request, const Credential& credential) override {
    if (!project_.empty()) request.headers["x-goog-user-project"] = project_;
    if (credential.secret.empty()) return RemoteStore::sign(request, credential);
    sign_v4(request, kGcsSignature, credential, "auto", now());
  }

  // Here 308 means that an upload is not yet complete.
  RetryDecision decide_retry(const Request& request, const Response& response) override {
    return request.presigned && response.status == 308 ? RetryDecision::kFinal
                                                       : RetryDecision::kByStatus;
  }

  Page list_page(const std::string& prefix, const std::string& token) override {
    if (xml()) return list_xml([this] { return endpoint_ / path().bucket; }, prefix, token);
    Pairs query = {{"prefix", prefix},
                   {"maxResults", "1000"},
                   {"fields", "kind,nextPageToken,items(name,size,generation,updated)"}};
    if (!token.empty()) query.emplace_back("pageToken", token);
    const Node result =
        get_listing([&] { return objects_url("storage/v1/b").with(query); }, "kind");
    Page page{.next = result["nextPageToken"].text};
    for (const Node& item : result["items"].children) page.objects.push_back(describe_object(item));
    return page;
  }

  // Sets the URL and condition of an upload. `kind` is "media", "multipart" or "resumable".
  void set_upload_target(Request& request, std::string_view key, const Condition& condition,
                         std::string_view kind) {
    const std::string generation = condition.absent ? "0" : condition.version;
    if (xml()) {
      request.url = object_url(key);
      if (!generation.empty()) request.headers["x-goog-if-generation-match"] = generation;
      if (is_uncached(key)) request.headers["cache-control"] = "no-store";
      if (kind == "resumable") request.headers["x-goog-resumable"] = "start";
      return;
    }
    Pairs query = {{"uploadType", std::string(kind)}, {"name", object_name(key)}};
    if (!generation.empty()) query.emplace_back("ifGenerationMatch", generation);
    request.method = "POST";
    request.url = objects_url("upload/storage/v1/b").with(query);
  }

  std::optional<Version> outcome(std::string_view key, const Payload& data,
                                 const Response& response) {
    const Action action{"write", key};
    if (response.status == 412) return std::nullopt;
    if (!response.ok()) fail(action, response);
    if (response.headers.contains("x-goog-generation")) return version_of(response);
    const ObjectInfo stored = describe_object(parse_document(response.body));
    if (stored.tag.empty()) fail(action, response);
    if (stored.size != data.size()) {
      fail(action, cat("the server stored ", stored.size, " bytes instead of ", data.size()));
    }
    return stored.tag;
  }

  std::optional<Version> put(std::string_view key, const Payload& data,
                             const Condition& condition) override {
    Request request = upload({}, data);
    const UncachedUpload with_metadata(data);
    const bool has_metadata = is_uncached(key) && !xml();
    if (has_metadata) {
      request.payload = &with_metadata;
      request.headers["content-type"] = with_metadata.content_type();
    }
    set_upload_target(request, key, condition, has_metadata ? "multipart" : "media");
    return outcome(key, data, send({"write", key}, request));
  }

  // A resumable upload, whose chunks are sequential. Google's parallel uploads either take no
  // condition or leave objects behind after a crash.
  std::optional<Version> put_in_parts(std::string_view key, const Payload& data,
                                      const Condition& condition) override {
    const Action action{"write", key};
    Request start{.method = "POST"};
    set_upload_target(start, key, condition, "resumable");
    if (is_uncached(key) && !xml()) {
      start.headers["content-type"] = "application/json";
      start.text = kUncachedMetadata;
    }
    const Response started = send(action, start);
    if (started.status == 412) return std::nullopt;
    if (!started.ok() || !started.headers.contains("location")) fail(action, started);
    // The session's URL is a credential. It names the public host even behind a private endpoint.
    auto session = start.url.resolve(started.header("location"));
    if (!session) fail(action, "the server gave no address for the upload");
    session->scheme = endpoint_.scheme;
    session->host = endpoint_.host;
    try {
      const Response response = send_chunks(action, *session, data);
      if (response.status == 404 || response.status == 410)
        return explain_lost_upload(key, response);
      return outcome(key, data, response);
    } catch (...) {
      clean_up([&] {
        return Request{.method = "DELETE",
                       .url = *session,
                       .headers = {{"content-length", "0"}},
                       .presigned = true};
      });
      throw;
    }
  }

  // Resending a chunk is safe, because the server skips the bytes that it already has.
  Response send_chunks(Action action, const Url& session, const Payload& data) {
    const std::uint64_t chunk = 2 * part_size() / kChunkUnit * kChunkUnit;
    std::uint64_t offset = 0;
    for (int idle = 0; idle < kMaxIdleChunks && offset < data.size();) {
      const std::uint64_t end = std::min(offset + chunk, data.size());
      const Request request{
          .method = "PUT",
          .url = session,
          .headers = {{"content-range", cat("bytes ", offset, '-', end - 1, '/', data.size())}},
          .payload = &data,
          .part = {offset, end - offset},
          .presigned = true};
      Response response = send(action, request);
      if (response.status != 308) return response;
      idle = bytes_kept(response) > offset ? 0 : idle + 1;
      offset = bytes_kept(response);
    }
    fail(action, "the server does not finish the upload");
  }

  Url endpoint_;
  std::string project_;
};

}  // namespace

std::shared_ptr<Store> open_gcs(std::string_view scheme, std::string_view place,
                                const StorageOptions& options) {
  return std::make_shared<GcsStore>(
      BucketPath::parse(scheme, place),
      Config(scheme, options, bucket_settings({"credentials_file", "user_project"}),
             {"access_key_id", "secret_access_key", "token"}));
}

}  // namespace mdsio::net
