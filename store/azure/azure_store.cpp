// Azure Blob Storage, with or without a hierarchical namespace.
#include "base/random.h"
#include "base/text.h"
#include "store/access.h"
#include "store/azure/azure_account.h"
#include "store/http/dates.h"
#include "store/remote/backends.h"
#include "store/remote/bucket_store.h"
#include "store/remote/crypto.h"
#include "store/remote/service_error.h"
#include "store/remote/signing.h"

namespace mdsio::net {
namespace {

constexpr const char* kApiVersion = "2023-11-03";

// The status is not enough: leases and retention rules also give 409 and 412, and are permanent.
bool lost_race(const Response& response) {
  const std::string code = service_error(response).code;
  return code == "BlobAlreadyExists" || code == "ConditionNotMet" ||
         (response.status == 412 && code.empty());
}

class AzureStore final : public BucketStore {
 public:
  AzureStore(std::string name, BucketPath path, Config config, AzureAccount account)
      : BucketStore(std::move(name), std::move(path), std::move(config),
                    azure_credentials(account)),
        account_(std::move(account)) {}

 private:
  Url container_url() const { return account_.endpoint / path().bucket; }
  Url object_url(std::string_view key) override { return container_url() / object_name(key); }

  std::optional<Url> custom_endpoint() const override {
    if (account_.endpoint.host.find(".blob.core.") != std::string::npos) return std::nullopt;
    return account_.endpoint;
  }

  void sign(Request& request, const Credential& credential) override {
    request.headers["x-ms-version"] = kApiVersion;
    request.headers["x-ms-date"] = http_date(now());
    if (credential.secret.empty()) return RemoteStore::sign(request, credential);
    if (account_.name.empty()) throw InvalidArgument(cat(url(), ": a key needs account_name too"));
    sign_shared_key(request, account_.name, *decode_base64(credential.secret));
  }

  RetryDecision decide_retry(const Request& request, const Response& response) override {
    const bool unexpected = request.method == "PUT" && response.ok() && response.status != 201;
    return unexpected ? RetryDecision::kRetry : RetryDecision::kByStatus;
  }

  std::string advice(const Response& response) const override {
    const std::string code = service_error(response).code;
    if (code == "AuthorizationPermissionMismatch") {
      return "An identity needs the role Storage Blob Data Reader or Contributor, and a SAS the "
             "permissions read and list, with write, create and delete for writing";
    }
    // Azure reports a private container as missing to a request without credentials.
    if (code == "ResourceNotFound")
      return "A private container also answers so without credentials";
    return {};
  }

  Page list_page(const std::string& prefix, const std::string& token) override {
    Pairs query = {{"restype", "container"}, {"comp", "list"}};
    if (!prefix.empty()) query.emplace_back("prefix", prefix);
    if (!token.empty()) query.emplace_back("marker", token);
    const Node document =
        get_listing([&] { return container_url().with(query); }, "EnumerationResults");
    const Node& result = document["EnumerationResults"];
    Page page{.next = std::string(trim(result["NextMarker"].text))};
    for (const Node& blob : result["Blobs"].children) {
      const Node& name = blob["Name"];
      const Node& about = blob["Properties"];
      if (blob.name != "Blob" || about["ResourceType"].text == "directory") continue;
      page.objects.push_back(
          {.key = name["@Encoded"].text == "true" ? percent_decode(name.text) : name.text,
           .size = parse_unsigned(about["Content-Length"].text).value_or(0),
           .tag = std::string(trim(about["Etag"].text, "\"")),
           .modified = parse_time(about["Last-Modified"].text).value_or(now())});
    }
    return page;
  }

  std::optional<Version> put(std::string_view key, const Payload& data,
                             const Condition& condition) override {
    Request request = upload(object_url(key), data);
    request.headers["x-ms-blob-type"] = "BlockBlob";
    return commit(key, request, condition);
  }

  // All writers of a blob name share its staged blocks, so our block ids are random. Staged blocks
  // cannot be removed, but they are invisible, and Azure drops them after a week.
  std::optional<Version> put_in_parts(std::string_view key, const Payload& data,
                                      const Condition& condition) override {
    const Action action{"write", key};
    const auto ids = send_parts(data, [&](std::size_t /*number*/, Range part) {
      std::string id = base64(random_token(24));
      const Request request{.method = "PUT",
                            .url = object_url(key).with({{"comp", "block"}, {"blockid", id}}),
                            .payload = &data,
                            .part = part};
      const Response response = send(action, request);
      // InvalidBlobOrBlock: another tool wrote this blob with ids of another length.
      // commit() then finds the blob.
      if (response.status != 201 && service_error(response).code != "InvalidBlobOrBlock") {
        fail(action, response);
      }
      return id;
    });
    Request request{.method = "PUT",
                    .url = object_url(key).with({{"comp", "blocklist"}}),
                    .headers = {{"content-type", "application/xml"}},
                    .text = R"(<?xml version="1.0" encoding="utf-8"?><BlockList>)"};
    for (const std::string& id : ids) request.text += cat("<Latest>", id, "</Latest>");
    request.text += "</BlockList>";
    return commit(key, request, condition);
  }

  std::optional<Version> commit(std::string_view key, Request request, const Condition& condition) {
    add_etag_condition(request, condition);
    const Action action{"write", key};
    const Response response = send(action, request);
    if (response.status == 201) return response.header("etag");
    const std::string code = service_error(response).code;
    if (lost_race(response) || code == "BlobNotFound") return std::nullopt;
    // Another writer's commit discards our blocks.
    if (code == "InvalidBlockList") return explain_lost_upload(key, response);
    fail(action, response);
  }

  AzureAccount account_;
};

}  // namespace

std::shared_ptr<Store> open_azure(std::string_view scheme, std::string_view place,
                                  const StorageOptions& options) {
  StorageOptions all = options;
  std::string_view signature = place;
  place = take_until(signature, '?');
  if (!signature.empty()) all.settings.emplace("sas_token", signature);
  // No container has a dot in its name.
  const bool has_host = place.substr(0, place.find('/')).find('.') != std::string_view::npos;
  const std::string host = has_host ? BucketPath::parse(scheme, take_until(place, '/')).bucket : "";
  BucketPath path = BucketPath::parse(scheme, place);
  Config config(scheme, all, bucket_settings({"account_name"}),
                {"account_key", "connection_string", "sas_token", "token"});
  AzureAccount account = AzureAccount::find(config, host);
  std::string name = cat(scheme, "://", host, has_host ? "/" : "", path.text());
  return std::make_shared<AzureStore>(std::move(name), std::move(path), std::move(config),
                                      std::move(account));
}

}  // namespace mdsio::net
