#include "store/gcs/google_credentials.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "store/access.h"
#include "store/http/dates.h"
#include "store/remote/crypto.h"
#include "store/remote/metadata.h"
#include "store/remote/sdk.h"

namespace mdsio::net {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kStorageScope = "https://www.googleapis.com/auth/devstorage.read_write";
constexpr const char* kCloudScope = "https://www.googleapis.com/auth/cloud-platform";

std::string text_or(const Node& node, const char* fallback) {
  return node.text.empty() ? fallback : node.text;
}

Credential exchange(const Config& config, const std::string& service, const Pairs& fields) {
  const Request request = form_request(parse_address(service, "the token service"), fields);
  return bearer_token(parse_document(ask_service(config.client_options(), request)));
}

std::string token_service(const Node& file) {
  return text_or(file["token_uri"], "https://oauth2.googleapis.com/token");
}

std::string token_part(const Json& json) {
  return base64_url(json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

Credential from_service_account(const Config& config, const Node& file, const char* scope) {
  const std::int64_t time =
      std::chrono::floor<std::chrono::seconds>(now()).time_since_epoch().count();
  const Json head = {{"alg", "RS256"}, {"typ", "JWT"}, {"kid", file["private_key_id"].text}};
  const Json claims = {{"iss", file["client_email"].text},
                       {"scope", scope},
                       {"aud", token_service(file)},
                       {"iat", time},
                       {"exp", time + 3600}};
  const std::string text = cat(token_part(head), '.', token_part(claims));
  const auto signature = sign_rsa_sha256(file["private_key"].text, text);
  if (!signature) throw AccessDenied("its private_key is not a key in PEM form");
  return exchange(config, token_service(file),
                  {{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"},
                   {"assertion", cat(text, '.', base64_url(*signature))}});
}

Credential from_user(const Config& config, const Node& file) {
  return exchange(config, token_service(file),
                  {{"grant_type", "refresh_token"},
                   {"client_id", file["client_id"].text},
                   {"client_secret", file["client_secret"].text},
                   {"refresh_token", file["refresh_token"].text}});
}

// Workload identity federation, with the outside token in a file or at a URL.
Credential from_external_account(const Config& config, const Node& file) {
  const Node& source = file["credential_source"];
  std::string token;
  if (source["file"]) {
    token = read_named_file(source["file"].text);
  } else {
    Request request{.url = parse_address(source["url"].text, "credential_source.url")};
    for (const Node& header : source["headers"].children) {
      request.headers[lower(header.name)] = header.text;
    }
    token = ask_service(config.client_options(), request);
  }
  if (source["format"]["type"].text == "json") {
    token =
        std::string(parse_document(token)[source["format"]["subject_token_field_name"].text].text);
  }
  return exchange(config, text_or(file["token_url"], "https://sts.googleapis.com/v1/token"),
                  {{"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
                   {"audience", file["audience"].text},
                   {"scope", kCloudScope},
                   {"requested_token_type", "urn:ietf:params:oauth:token-type:access_token"},
                   {"subject_token_type", file["subject_token_type"].text},
                   {"subject_token", token}});
}

Credential impersonate(const Config& config, const std::string& service, const Credential& caller) {
  const Request request{.method = "POST",
                        .url = parse_address(service, "service_account_impersonation_url"),
                        .headers = {{"authorization", "Bearer " + caller.token},
                                    {"content-type", "application/json"}},
                        .text = cat(R"({"scope":[")", kStorageScope, R"("]})")};
  const Node reply = parse_document(ask_service(config.client_options(), request));
  if (reply["accessToken"].text.empty()) throw AccessDenied("the reply holds no access token");
  return {.token = reply["accessToken"].text, .expires = parse_time(reply["expireTime"].text)};
}

Credential from_document(const Config& config, const Node& file, const char* scope) {
  const std::string& type = file["type"].text;
  Credential credential;
  if (type == "service_account") {
    credential = from_service_account(config, file, scope);
  } else if (type == "authorized_user") {
    credential = from_user(config, file);
  } else if (type == "external_account") {
    credential = from_external_account(config, file);
  } else {
    credential = from_document(config, file["source_credentials"], kCloudScope);
  }
  const std::string& service = file["service_account_impersonation_url"].text;
  return service.empty() ? credential : impersonate(config, service, credential);
}

// What from_document() cannot handle in a file, or "".
std::string unsupported_feature(const Node& file) {
  const std::string& type = file["type"].text;
  if (type.empty()) throw AccessDenied("the file is not one of Google's JSON credentials");
  if (type == "service_account" || type == "authorized_user") return {};
  if (type == "impersonated_service_account")
    return unsupported_feature(file["source_credentials"]);
  if (type != "external_account") return cat("the type ", quote(type));
  const Node& source = file["credential_source"];
  if (source["file"] || (source["url"] && !source["environment_id"])) return {};
  if (source["environment_id"]) return "a federation with AWS";
  return source["executable"] ? "a federation through an executable" : "its credential_source";
}

// An entry that from_document() ignores, but that the token service may insist on, or "".
std::string ignored_entry(const Node& file) {
  if (!file["delegates"].children.empty()) return "delegates";
  if (file["workforce_pool_user_project"]) return "workforce_pool_user_project";
  if (file["type"].text == "external_account" && file["client_id"]) return "client_id";
  return file["source_credentials"] ? ignored_entry(file["source_credentials"]) : "";
}

Credential from_file(const Config& config, const std::string& path) {
  if (path.empty()) return {};
  const Node file = parse_document(read_named_file(path));
  std::string feature = unsupported_feature(file);
  if (const std::string universe = text_or(file["universe_domain"], "googleapis.com");
      universe != "googleapis.com" && config.get("endpoint_url").empty()) {
    throw AccessDenied(cat("it is for the universe ", quote(universe),
                           "; set endpoint_url to the storage service there"));
  }
  if (feature.empty()) {
    try {
      return from_document(config, file, kStorageScope);
    } catch (const AccessDenied& error) {
      if (ignored_entry(file).empty()) throw;
      feature = cat("its entry ", ignored_entry(file), " (without it: ", error.what(), ')');
    }
  }
  return ask_sdk(config, {feature, "google-auth[requests]", "google_file", path});
}

std::optional<Url> metadata_service(const Config& config) {
  if (config.variable_is_true("NO_GCE_CHECK")) return {};
  return config.metadata_service("GCE_METADATA_HOST", "http://metadata.google.internal");
}

Credential from_metadata(const Config& config) {
  const auto service = metadata_service(config);
  if (!service) return {};
  const Response reply =
      MetadataService(config, Cloud::kGoogle, !config.variable("GCE_METADATA_HOST").empty())
          .ask({.url = *service / "computeMetadata/v1/instance/service-accounts/default/token",
                .headers = {{"metadata-flavor", "Google"}}});
  if (!reply.ok()) return {.source = cat("HTTP ", reply.status)};
  note_metadata_success(*service);
  return bearer_token(parse_document(reply.body));
}

Credential from_settings(const Settings& settings) {
  Credential key =
      key_pair(lookup(settings, "access_key_id"), lookup(settings, "secret_access_key"),
               "access_key_id", "secret_access_key");
  return key.empty() ? Credential{.token = lookup(settings, "token")} : key;
}

Credential from_named_file(const Config& config) {
  return from_file(config, config.get("credentials_file", {"GOOGLE_APPLICATION_CREDENTIALS"}));
}

Credential from_gcloud(const Config& config) {
  const std::string path =
      config.path("CLOUDSDK_CONFIG", ".config/gcloud") + "/application_default_credentials.json";
  return from_file(config, read_text_file(path) ? path : "");
}

Credential from_hmac_key(const Config& config) {
  return key_pair(config.variable("GCS_KEY"), config.variable("GCS_SECRET"), "$GCS_KEY",
                  "$GCS_SECRET");
}

std::vector<CredentialSource> sources(const Config& config) {
  if (!config.get("credentials_file").empty()) return {{"credentials_file", from_named_file}};
  // Never send a real token to an emulator. An HMAC key is safe: it only signs, and is not sent.
  if (config.get("endpoint_url").empty() && !config.variable("STORAGE_EMULATOR_HOST").empty()) {
    return {{"$GCS_KEY", from_hmac_key}};
  }
  return {{"$GCS_KEY", from_hmac_key},
          {"$GOOGLE_APPLICATION_CREDENTIALS", from_named_file},
          {"`gcloud auth application-default login`", from_gcloud},
          {cat("the metadata server", metadata_service(config) ? "" : " (turned off)"),
           from_metadata, true}};
}

}  // namespace

CredentialChain google_credentials() { return {from_settings, sources}; }

}  // namespace mdsio::net
