// Amazon S3, and the servers that copy its API.
#include "base/fork.h"
#include "base/text.h"
#include "store/access.h"
#include "store/remote/backends.h"
#include "store/remote/bucket_store.h"
#include "store/remote/service_error.h"
#include "store/remote/signing.h"
#include "store/s3/aws_config.h"

namespace mdsio::net {
namespace {

// How often a multipart upload restarts after a conflict with another write.
constexpr int kMaxUploadRestarts = 3;

bool lists_bucket(std::string_view list, std::string_view bucket) {
  while (!list.empty()) {
    if (trim(take_until(list, ',')) == bucket) return true;
  }
  return false;
}

// S3 can report a failed write in the body of a 200 reply.
bool succeeded(const Response& response) {
  return response.ok() && !parse_document(response.body)["Error"];
}

bool is_conflict(const Response& response) {
  const std::string code = service_error(response).code;
  return response.status == 409 || code == "ConditionalRequestConflict" ||
         code == "OperationAborted";
}

bool lost_race(const Response& response) {
  return response.status == 412 || service_error(response).code == "PreconditionFailed";
}

// A bucket with Object Lock takes no upload without a checksum.
bool demands_checksum(const Response& response) {
  const auto [code, message] = service_error(response);
  return response.status == 400 &&
         (code == "MissingContentMD5" || lower(message).find("content-md5") != std::string::npos);
}

class S3Store final : public BucketStore {
 public:
  S3Store(const BucketPath& path, Config settings)
      : BucketStore("s3://" + path.text(), path, std::move(settings), aws_credentials()),
        address_(S3Address::find(config(), path.bucket)) {
    requester_pays_ =
        config().flag("requester_pays") ||
        lists_bucket(config().variable("MOSAICML_STREAMING_AWS_REQUESTER_PAYS"), path.bucket);
    add_to_new_objects("x-amz-acl", config().get("acl", {"S3_CANNED_ACL"}));
    add_to_new_objects("x-amz-storage-class", config().get("storage_class"));
    add_to_new_objects("x-amz-server-side-encryption", config().get("sse"));
    add_to_new_objects("x-amz-server-side-encryption-aws-kms-key-id",
                       config().get("sse_kms_key_id"));
  }

 private:
  void add_to_new_objects(const char* header, const std::string& value) {
    if (!value.empty()) new_object_headers_[header] = value;
  }

  S3Address address() const {
    const auto lock = lock_against_fork();
    return address_;
  }

  Url bucket_url() const { return address().url(); }
  Url object_url(std::string_view key) override { return bucket_url() / object_name(key); }

  std::optional<Url> custom_endpoint() const override {
    const auto endpoint = address().endpoint;
    return endpoint && !is_amazon(*endpoint) ? endpoint : std::nullopt;
  }

  bool has_unsure_parts() const override { return true; }

  void sign(Request& request, const Credential& credential) override {
    if (requester_pays_) request.headers["x-amz-request-payer"] = "requester";
    if (sends_checksums_ && request.method == "PUT") add_content_md5(request);
    if (!credential.empty()) sign_v4(request, kS3Signature, credential, address().region, now());
  }

  RetryDecision decide_retry(const Request& request, const Response& response) override {
    if (response.ok() && response.body.empty()) return RetryDecision::kByStatus;
    if (response.ok() && request.method == "GET") return RetryDecision::kByStatus;
    const int status = response.status;
    if ((status == 301 || status == 307 || status == 400) && learn_region(request, response)) {
      return RetryDecision::kRetryNow;
    }
    if (request.method == "PUT" && !request.headers.contains("content-md5") &&
        demands_checksum(response)) {
      sends_checksums_ = true;
      return RetryDecision::kRetryNow;
    }
    const std::string code = service_error(response).code;
    // A conflict while completing a multipart upload invalidates it, so that is not retried here.
    const bool conflict = is_conflict(response) && request.method != "POST";
    // The reply to a completion begins before the outcome is known, and may break off.
    const bool cut = response.ok() && request.method == "POST" && !parse_document(response.body);
    const bool transient = conflict || cut || code == "SlowDown" || code == "RequestTimeout" ||
                           code == "InternalError" || code == "ServiceUnavailable" ||
                           code == "IncompleteBody" || code == "XAmzContentSHA256Mismatch" ||
                           code == "BadDigest";
    return transient ? RetryDecision::kRetry : RetryDecision::kByStatus;
  }

  // Adopts the region that the reply names. Returns true if the request used another.
  bool learn_region(const Request& request, const Response& response) {
    std::string region = response.header("x-amz-bucket-region");
    if (region.empty()) region = parse_document(response.body)["Error"]["Region"].text;
    if (!is_label(region)) return false;
    const auto lock = lock_against_fork();
    address_.region = region;
    const std::string authorization = lookup(request.headers, "authorization");
    return request.url.host != address_.url().host ||
           (!authorization.empty() &&
            authorization.find(cat('/', region, "/s3/")) == std::string::npos);
  }

  std::string advice(const Response& response) const override {
    if (response.status != 403 || service_error(response).code != "AccessDenied") return {};
    return "S3 also answers so for a missing object when s3:ListBucket is not allowed, and for a "
           "bucket that needs requester_pays";
  }

  Page list_page(const std::string& prefix, const std::string& token) override {
    return list_xml([this] { return bucket_url(); }, prefix, token);
  }

  std::optional<Version> put(std::string_view key, const Payload& data,
                             const Condition& condition) override {
    const Action action{"write", key};
    const Response response = send(action, [&] {
      Request request = upload(object_url(key), data);
      request.headers.insert(new_object_headers_.begin(), new_object_headers_.end());
      add_etag_condition(request, condition);
      return request;
    });
    if (succeeded(response)) return response.header("etag");
    if (lost_race(response)) return std::nullopt;
    if (!response.ok() && !condition.version.empty() && is_missing(action, response)) {
      return std::nullopt;
    }
    fail(action, response);
  }

  // 1. Start an upload.
  // 2. Send its parts.
  // 3. Complete it, with the condition. If that fails, abort it, because stored parts are billed.
  std::optional<Version> put_in_parts(std::string_view key, const Payload& data,
                                      const Condition& condition) override {
    for (int restarts = 0;; ++restarts) {
      const std::string id = start_upload(key);
      const auto abort = [&] {
        clean_up([&] {
          return Request{.method = "DELETE", .url = object_url(key).with({{"uploadId", id}})};
        });
      };
      Response response;
      try {
        response = complete_upload(key, id, send_upload(key, id, data), condition);
      } catch (...) {
        abort();
        throw;
      }
      if (succeeded(response)) {
        const Node document = parse_document(response.body);
        if (const Node& result = document["CompleteMultipartUploadResult"])
          return result["ETag"].text;
      }
      abort();
      const std::string code = service_error(response).code;
      if (lost_race(response)) return std::nullopt;
      if (is_conflict(response) && restarts < kMaxUploadRestarts) continue;
      if (code == "NoSuchUpload" || succeeded(response)) return explain_lost_upload(key, response);
      fail({"write", key}, response);
    }
  }

  std::string start_upload(std::string_view key) {
    const Action action{"write", key};
    const Response response = require(action, [&] {
      Request request{.method = "POST",
                      .url = object_url(key).with({{"uploads", ""}}),
                      .headers = new_object_headers_};
      request.headers["content-type"] = "application/octet-stream";
      return request;
    });
    std::string id =
        parse_document(response.body)["InitiateMultipartUploadResult"]["UploadId"].text;
    if (id.empty()) fail(action, response);
    return id;
  }

  std::vector<std::string> send_upload(std::string_view key, const std::string& id,
                                       const Payload& data) {
    const Action action{"write", key};
    return send_parts(data, [&](std::size_t number, Range part) {
      const Response response = require(action, [&] {
        return Request{.method = "PUT",
                       .url = object_url(key).with({{"partNumber", cat(number)}, {"uploadId", id}}),
                       .payload = &data,
                       .part = part};
      });
      if (!response.headers.contains("etag")) fail(action, response);
      return response.header("etag");
    });
  }

  Response complete_upload(std::string_view key, const std::string& id,
                           const std::vector<std::string>& tags, const Condition& condition) {
    std::string parts;
    for (std::size_t i = 0; i < tags.size(); ++i) {
      parts += cat("<Part><PartNumber>", i + 1, "</PartNumber><ETag>", xml_escape(tags[i]),
                   "</ETag></Part>");
    }
    return send({"write", key}, [&] {
      Request request{
          .method = "POST",
          .url = object_url(key).with({{"uploadId", id}}),
          .headers = {{"content-type", "application/xml"}},
          .text = cat("<CompleteMultipartUpload>", parts, "</CompleteMultipartUpload>")};
      add_etag_condition(request, condition);
      return request;
    });
  }

  S3Address address_;
  bool requester_pays_;
  Headers new_object_headers_;
  /// Set once the bucket has demanded them, because they cost a further pass over the data.
  std::atomic<bool> sends_checksums_ = false;
};

}  // namespace

std::shared_ptr<Store> open_s3(std::string_view scheme, std::string_view place,
                               const StorageOptions& options) {
  return std::make_shared<S3Store>(
      BucketPath::parse(scheme, place),
      Config(scheme, options,
             bucket_settings({"acl", "addressing_style", "profile", "region", "requester_pays",
                              "sse", "sse_kms_key_id", "storage_class"}),
             {"access_key_id", "secret_access_key", "session_token"}));
}

}  // namespace mdsio::net
