#include "store/azure/azure_account.h"

#include "base/text.h"
#include "store/remote/command.h"
#include "store/remote/crypto.h"
#include "store/remote/metadata.h"
#include "store/remote/sdk.h"

namespace mdsio::net {
namespace {

constexpr const char* kResource = "https://storage.azure.com/";
const Names kAccountVariables = {"AZURE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT",
                                 "AZURE_STORAGE_ACCOUNT_NAME"};

// Names are in lower case.
Settings parse_connection_string(std::string_view text) {
  Settings fields;
  for (text = trim(text, "\"'"); !text.empty();) {
    std::string_view value = take_until(text, ';');
    const std::string name = lower(trim(take_until(value, '=')));
    fields[name] = trim(value);
  }
  if (lower(lookup(fields, "usedevelopmentstorage")) == "true") {
    // Azurite's account, whose key is public.
    fields.emplace("accountname", "devstoreaccount1");
    fields.emplace("accountkey",
                   "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/"
                   "KBHBeksoGMGw==");
    fields.emplace("blobendpoint", "http://127.0.0.1:10000/devstoreaccount1");
  }
  return fields;
}

// The account name in an endpoint: in its host, or for an emulator in its path.
std::string account_at(const Url& endpoint) {
  if (endpoint.host.find(".blob.") == std::string::npos)
    return std::string(trim(endpoint.path, "/"));
  return endpoint.host.substr(0, endpoint.host.find('.'));
}

std::string account_in(const Settings& connection) {
  const std::string name = lookup(connection, "accountname");
  const auto endpoint = Url::parse(lookup(connection, "blobendpoint"));
  return name.empty() && endpoint ? account_at(*endpoint) : name;
}

Credential make_credential(std::string key, std::string_view signature, std::string token = {}) {
  if (!key.empty()) {
    if (!decode_base64(key)) throw AccessDenied("the Azure account key is not in base64");
    return {.secret = std::move(key)};
  }
  if (!token.empty()) return {.token = std::move(token)};
  return {.query = percent_encode(trim(signature, "?"), "%&=")};
}

Credential from_connection(const Settings& fields) {
  return make_credential(lookup(fields, "accountkey"), lookup(fields, "sharedaccesssignature"));
}

Credential from_settings(const Settings& settings) {
  Credential credential = make_credential(lookup(settings, "account_key"),
                                          lookup(settings, "sas_token"), lookup(settings, "token"));
  if (!credential.empty()) return credential;
  return from_connection(parse_connection_string(lookup(settings, "connection_string")));
}

// A client secret, or a workload identity.
Credential from_application(const Config& config, Pairs fields) {
  const std::string tenant = config.variable("AZURE_TENANT_ID");
  const std::string client = config.variable("AZURE_CLIENT_ID");
  if (tenant.empty() || client.empty()) {
    throw AccessDenied("$AZURE_TENANT_ID and $AZURE_CLIENT_ID must be set too");
  }
  fields.insert(fields.end(), {{"grant_type", "client_credentials"},
                               {"client_id", client},
                               {"scope", cat(kResource, ".default")}});
  const Url authority = config.address({}, {"AZURE_AUTHORITY_HOST"})
                            .value_or(Url{.scheme = "https", .host = "login.microsoftonline.com"});
  const Request request = form_request(authority / tenant / "oauth2/v2.0/token", fields);
  return bearer_token(parse_document(ask_service(config.client_options(), request)));
}

Credential from_client_secret(const Config& config) {
  const std::string secret = config.variable("AZURE_CLIENT_SECRET");
  return secret.empty() ? Credential() : from_application(config, {{"client_secret", secret}});
}

// The variable that selects a sign-in which only the SDK supports, or "".
std::string sign_in_variable(const Config& config) {
  const auto has = [&](const char* name) { return !config.variable(name).empty(); };
  if (has("AZURE_CLIENT_CERTIFICATE_PATH")) return "$AZURE_CLIENT_CERTIFICATE_PATH";
  return has("AZURE_CLIENT_ID") && has("AZURE_USERNAME") && has("AZURE_PASSWORD")
             ? "$AZURE_USERNAME"
             : "";
}

Credential from_sign_in(const Config& config) {
  const bool has_certificate = !config.variable("AZURE_CLIENT_CERTIFICATE_PATH").empty();
  return ask_sdk(config, {cat("signing in with a ", has_certificate ? "certificate" : "password"),
                          "azure-identity", "azure_environment"});
}

Credential from_workload_identity(const Config& config) {
  const std::string file = config.variable("AZURE_FEDERATED_TOKEN_FILE");
  if (file.empty()) return {};
  return from_application(
      config, {{"client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"},
               {"client_assertion", read_named_file(file)}});
}

std::optional<Request> identity_request(const Config& config) {
  const std::string client = config.variable("AZURE_CLIENT_ID");
  const auto query = [](const char* version, const char* client_field, const std::string& id) {
    Pairs pairs = {{"api-version", version}, {"resource", kResource}};
    if (!id.empty()) pairs.emplace_back(client_field, id);
    return pairs;
  };
  // App Service, Functions and Container Apps.
  if (const auto url = config.address({}, {"IDENTITY_ENDPOINT"}, "http")) {
    return Request{.url = url->with(query("2019-08-01", "client_id", client)),
                   .headers = {{"x-identity-header", config.variable("IDENTITY_HEADER")}}};
  }
  if (const auto url = config.address({}, {"MSI_ENDPOINT"}, "http")) {
    const std::string secret = config.variable("MSI_SECRET");
    if (secret.empty()) {  // Cloud Shell.
      Request request = form_request(*url, {{"resource", kResource}});
      request.headers["metadata"] = "true";
      return request;
    }
    // Azure ML. Without a client id it may answer for the user instead of the compute.
    const std::string id = config.get({}, {"AZURE_CLIENT_ID", "DEFAULT_IDENTITY_CLIENT_ID"});
    return Request{.url = url->with(query("2017-09-01", "clientid", id)),
                   .headers = {{"secret", secret}}};
  }
  const auto service =
      config.metadata_service("AZURE_POD_IDENTITY_AUTHORITY_HOST", "http://169.254.169.254");
  if (!service) return {};
  const Url url = *service / "metadata/identity/oauth2/token";
  return Request{.url = url.with(query("2018-02-01", "client_id", client)),
                 .headers = {{"metadata", "true"}}};
}

// The platform whose managed identity only the SDK supports, or "".
std::string unsupported_platform(const Config& config) {
  const auto has = [&](const char* name) { return !config.variable(name).empty(); };
  if (!has("IDENTITY_ENDPOINT")) return {};
  if (has("IDENTITY_HEADER")) return has("IDENTITY_SERVER_THUMBPRINT") ? "Service Fabric" : "";
  return has("IMDS_ENDPOINT") ? "Azure Arc" : "";
}

Credential from_managed_identity(const Config& config) {
  if (const std::string platform = unsupported_platform(config); !platform.empty()) {
    return ask_sdk(config, {cat("the identity of ", platform), "azure-identity",
                            "azure_managed_identity", config.variable("AZURE_CLIENT_ID")});
  }
  const auto request = identity_request(config);
  if (!request) return {};
  const Names addresses = {"IDENTITY_ENDPOINT", "MSI_ENDPOINT",
                           "AZURE_POD_IDENTITY_AUTHORITY_HOST"};
  const Response reply =
      MetadataService(config, Cloud::kAzure, !config.get({}, addresses).empty()).ask(*request);
  if (!reply.ok()) return {.source = cat("HTTP ", reply.status)};
  note_metadata_success(request->url);
  return bearer_token(parse_document(reply.body));
}

Credential from_command(const Config& config) {
  // Without this file nobody has logged in. Checking it avoids a command that takes a second.
  if (!read_text_file(config.path("AZURE_CONFIG_DIR", ".azure") + "/azureProfile.json")) return {};
  const std::string line =
      cat("az account get-access-token --output json --resource ", kResource, " 2>/dev/null");
  const auto output = run_command(Command::shell("`az`", line), config.client_options().timeout);
  if (!output) return {.source = "`az` gave no token"};
  Node reply = parse_document(*output);
  reply.children.push_back({"access_token", reply["accessToken"].text});
  return bearer_token(reply);
}

std::vector<CredentialSource> sources(const Config& config, const std::string& account) {
  // The environment's keys may be for another account than this dataset's.
  const auto is_ours = [account](const std::string& name) {
    return name.empty() || name == account;
  };
  const auto connection = [is_ours](const Config& config) {
    const auto fields = parse_connection_string(config.variable("AZURE_STORAGE_CONNECTION_STRING"));
    return is_ours(account_in(fields)) ? from_connection(fields) : Credential();
  };
  const auto key = [is_ours](const Config& config) {
    if (!is_ours(config.get({}, kAccountVariables))) return Credential();
    return make_credential(config.get({}, {"AZURE_ACCOUNT_ACCESS_KEY", "AZURE_STORAGE_KEY",
                                           "AZURE_STORAGE_ACCOUNT_KEY"}),
                           config.variable("AZURE_STORAGE_SAS_TOKEN"));
  };
  std::vector<CredentialSource> all = {
      {"$AZURE_STORAGE_CONNECTION_STRING", connection},
      {"$AZURE_ACCOUNT_ACCESS_KEY, $AZURE_STORAGE_KEY or $AZURE_STORAGE_SAS_TOKEN", key},
      {"$AZURE_CLIENT_SECRET", from_client_secret}};
  if (const std::string name = sign_in_variable(config); !name.empty()) {
    all.push_back({name, from_sign_in});
  }
  all.push_back({"$AZURE_FEDERATED_TOKEN_FILE", from_workload_identity});
  all.push_back({cat("managed identity", identity_request(config) ? "" : " (turned off)"),
                 from_managed_identity, true});
  all.push_back({"`az login`", from_command});
  return all;
}

}  // namespace

AzureAccount AzureAccount::find(const Config& config, std::string_view host) {
  std::optional<Url> endpoint = config.address("endpoint_url", {});
  std::string name = config.get("account_name");
  if (!host.empty()) {
    name = host.substr(0, host.find('.'));
  } else if (name.empty() && endpoint) {
    name = account_at(*endpoint);
  }
  const Settings connection =
      parse_connection_string(config.get("connection_string", {"AZURE_STORAGE_CONNECTION_STRING"}));
  const bool connected = name.empty() || name == account_in(connection);
  const auto field = [&](std::string_view key, std::string_view fallback) {
    const std::string value = connected ? lookup(connection, key) : "";
    return value.empty() ? std::string(fallback) : value;
  };
  if (name.empty()) name = account_in(connection);
  if (name.empty()) name = config.get({}, kAccountVariables);
  if (!endpoint && !field("blobendpoint", "").empty()) {
    endpoint = parse_address(field("blobendpoint", ""), "the connection string's BlobEndpoint");
  }
  if (!endpoint && !host.empty()) {
    // A Data Lake account also serves the blob API, at its ".blob." host name.
    std::string blob_host(host);
    if (const std::size_t at = host.find(".dfs."); at != host.npos)
      blob_host.replace(at, 5, ".blob.");
    endpoint = parse_address(blob_host, "the account's host");
  }
  if (!endpoint && !is_label(name)) {
    throw InvalidArgument(
        "the Azure storage account is not known. Write azure://ACCOUNT.blob.core.windows.net/"
        "container/folder, or set account_name or connection_string in storage_options, "
        "$AZURE_ACCOUNT_NAME or $AZURE_STORAGE_CONNECTION_STRING");
  }
  if (!endpoint) {
    endpoint = parse_address(cat(name, ".blob.", field("endpointsuffix", "core.windows.net")),
                             "the account's host", field("defaultendpointsprotocol", "https"));
  }
  if (!endpoint->query.empty()) {
    throw InvalidArgument("the Azure endpoint has a query; pass a signature as sas_token");
  }
  return {name, *endpoint};
}

CredentialChain azure_credentials(const AzureAccount& account) {
  return {from_settings,
          [name = account.name](const Config& config) { return sources(config, name); }};
}

}  // namespace mdsio::net
