// The places where the AWS tools look for credentials.
#include "base/random.h"
#include "base/text.h"
#include "store/access.h"
#include "store/http/dates.h"
#include "store/remote/signing.h"
#include "store/s3/aws_config.h"

namespace mdsio::net {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxRoleChain = 8;

// STS, the metadata services and credential_process all answer in this form.
Credential from_reply(const Node& reply) {
  Credential credential{.id = reply["AccessKeyId"].text,
                        .secret = reply["SecretAccessKey"].text,
                        .token = reply[reply["Token"] ? "Token" : "SessionToken"].text,
                        .expires = parse_time(reply["Expiration"].text)};
  if (credential.id.empty() || credential.secret.empty()) {
    throw AccessDenied("the answer holds no AccessKeyId and SecretAccessKey");
  }
  return credential;
}

Credential from_settings(const Settings& settings, std::string_view prefix) {
  const std::string id = cat(prefix, "access_key_id");
  const std::string secret = cat(prefix, "secret_access_key");
  Credential credential = key_pair(lookup(settings, id), lookup(settings, secret), id, secret);
  if (!credential.empty()) credential.token = lookup(settings, cat(prefix, "session_token"));
  return credential;
}

Credential from_environment(const Config& config) {
  Credential credential =
      key_pair(config.variable("AWS_ACCESS_KEY_ID"), config.variable("AWS_SECRET_ACCESS_KEY"),
               "$AWS_ACCESS_KEY_ID", "$AWS_SECRET_ACCESS_KEY");
  if (!credential.empty()) {
    credential.token = config.get({}, {"AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"});
  }
  return credential;
}

// `role` has the entries of a profile. Without `caller` it must name a web identity.
Credential assume_role(const Config& config, const Settings& role, const Credential* caller) {
  const std::string action = caller != nullptr ? "AssumeRole" : "AssumeRoleWithWebIdentity";
  const std::string session = lookup(role, "role_session_name");
  Pairs fields = {{"Action", action},
                  {"Version", "2011-06-15"},
                  {"RoleArn", lookup(role, "role_arn")},
                  {"RoleSessionName", session.empty() ? "mdsio-" + random_token(8) : session}};
  const auto pass_on = [&](std::string_view entry, const char* field) {
    const std::string value = lookup(role, entry);
    if (!value.empty()) fields.emplace_back(field, value);
  };
  pass_on("external_id", "ExternalId");
  pass_on("duration_seconds", "DurationSeconds");
  if (caller == nullptr) {
    fields.emplace_back("WebIdentityToken",
                        read_named_file(lookup(role, "web_identity_token_file")));
  }
  const std::string region = aws_region(config, role);
  Request request =
      form_request(config.address({}, {"AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"})
                       .value_or(Url{.scheme = "https", .host = aws_host("sts", region)}),
                   fields);
  if (caller != nullptr) sign_v4(request, kStsSignature, *caller, region, now());
  const Node reply = parse_document(ask_service(config.client_options(), request));
  return from_reply(reply[action + "Response"][action + "Result"]["Credentials"]);
}

Credential from_web_identity(const Config& config) {
  const std::string file = config.variable("AWS_WEB_IDENTITY_TOKEN_FILE");
  if (file.empty()) return {};
  if (config.variable("AWS_ROLE_ARN").empty()) throw AccessDenied("$AWS_ROLE_ARN is not set");
  return assume_role(config,
                     {{"web_identity_token_file", file},
                      {"role_arn", config.variable("AWS_ROLE_ARN")},
                      {"role_session_name", config.variable("AWS_ROLE_SESSION_NAME")}},
                     nullptr);
}

Credential from_container(const Config& config) {
  const std::string path = config.variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  const auto url =
      config.metadata_service("AWS_CONTAINER_CREDENTIALS_FULL_URI",
                              path.starts_with('/') ? "http://169.254.170.2" + path : "");
  if (!url) return {};
  const std::string file = config.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
  const std::string token =
      file.empty() ? config.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN") : read_named_file(file);
  ClientOptions options = config.client_options();
  options.route.direct = true;
  return from_reply(
      parse_document(ask_service(options, {.url = *url, .headers = {{"authorization", token}}})));
}

std::optional<Url> instance_service(const Config& config) {
  if (config.variable_is_true("AWS_EC2_METADATA_DISABLED")) return {};
  return config.metadata_service("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://169.254.169.254");
}

Credential from_instance(const Config& config) {
  const auto service = instance_service(config);
  if (!service) return {};
  // In a container beyond the service's hop limit this reply never arrives, so the timeout is
  // short.
  const auto session = ask_metadata({.method = "PUT",
                                     .url = *service / "latest/api/token",
                                     .headers = {{"x-aws-ec2-metadata-token-ttl-seconds", "300"}}},
                                    3s);
  if (!session) return {};
  const auto ask = [&](std::string_view role) {
    return ask_metadata({.url = *service / cat("latest/meta-data/iam/security-credentials/", role),
                         .headers = {{"x-aws-ec2-metadata-token", std::string(trim(*session))}}});
  };
  const auto role = ask("");
  const auto reply = role ? ask(trim(*role)) : std::nullopt;
  return reply ? from_reply(parse_document(*reply)) : Credential();
}

Credential from_profile(const Config& config, const std::string& name, int depth);

Credential role_caller(const Config& config, const std::string& name, const Settings& profile,
                       int depth) {
  const std::string source = lookup(profile, "source_profile");
  if (source == name) return from_settings(profile, "aws_");
  if (depth == kMaxRoleChain) throw AccessDenied("its source_profile entries go in a circle");
  if (!source.empty()) return from_profile(config, source, depth + 1);
  const std::string kind = lookup(profile, "credential_source");
  if (kind == "Environment") return from_environment(config);
  if (kind == "EcsContainer") return from_container(config);
  return kind == "Ec2InstanceMetadata" ? from_instance(config) : Credential();
}

Credential from_profile(const Config& config, const std::string& name, int depth) {
  const auto profile = aws_profile(config, name);
  if (!profile) {
    if (name == "default") return {};
    throw AccessDenied(cat("neither AWS file has a profile ", quote(name)));
  }
  if (profile->contains("role_arn")) {
    if (profile->contains("web_identity_token_file")) return assume_role(config, *profile, nullptr);
    const Credential caller = role_caller(config, name, *profile, depth);
    if (caller.empty()) throw AccessDenied("it names a role, but no credentials to assume it with");
    return assume_role(config, *profile, &caller);
  }
  if (Credential keys = from_settings(*profile, "aws_"); !keys.empty()) return keys;
  if (profile->contains("credential_process")) {
    const auto output =
        run_command(profile->at("credential_process"), config.client_options().timeout);
    if (!output) throw AccessDenied("its credential_process failed");
    return from_reply(parse_document(*output));
  }
  if (profile->contains("sso_session") || profile->contains("sso_start_url")) {
    // The AWS CLI holds the sign-on session, and is installed wherever someone has signed on.
    if (percent_encode(name, "@+=,/:") != name) throw AccessDenied("its name has odd characters");
    const auto output =
        run_command(cat("aws configure export-credentials --format process --profile=", name),
                    config.client_options().timeout);
    if (!output) throw AccessDenied("it uses single sign-on; run `aws sso login`");
    return from_reply(parse_document(*output));
  }
  return {};
}

Credential from_chosen_profile(const Config& config) {
  return from_profile(config, aws_profile_name(config), 0);
}

std::vector<CredentialSource> sources(const Config& config) {
  const CredentialSource profile{cat("the AWS profile ", quote(aws_profile_name(config))),
                                 from_chosen_profile};
  if (!config.get("profile").empty()) return {profile};
  return {
      {"$AWS_ACCESS_KEY_ID", from_environment},
      {"$AWS_WEB_IDENTITY_TOKEN_FILE", from_web_identity},
      profile,
      {"the container's role", from_container},
      {cat("instance metadata", instance_service(config) ? "" : " (turned off)"), from_instance}};
}

}  // namespace

CredentialChain aws_credentials() {
  return {[](const Settings& settings) { return from_settings(settings, ""); }, sources};
}

}  // namespace mdsio::net
