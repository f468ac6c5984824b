// The places where the AWS tools look for credentials.
#include "base/random.h"
#include "base/text.h"
#include "store/access.h"
#include "store/http/dates.h"
#include "store/remote/command.h"
#include "store/remote/metadata.h"
#include "store/remote/sdk.h"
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
  const std::string region =
      aws_region(config, role.contains("region") ? role : chosen_aws_profile(config));
  Request request = form_request(sts_endpoint(config, region), fields);
  if (caller != nullptr) sign_v4(request, kStsSignature, *caller, region, now());
  const Node reply = parse_document(ask_service(config.client_options(), request));
  return from_reply(reply[action + "Response"][action + "Result"]["Credentials"]);
}

// The variables and the chosen profile complete each other.
Credential from_web_identity(const Config& config) {
  if (config.variable("AWS_WEB_IDENTITY_TOKEN_FILE").empty()) return {};
  const Settings profile = chosen_aws_profile(config);
  Settings role;
  for (const char* name : {"web_identity_token_file", "role_arn", "role_session_name"}) {
    role[name] = aws_option(config, profile, name);
  }
  if (role["role_arn"].empty()) throw AccessDenied("$AWS_ROLE_ARN is not set");
  return assume_role(config, role, nullptr);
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
  const Settings profile = chosen_aws_profile(config);
  const std::string named = aws_option(config, profile, "ec2_metadata_service_endpoint");
  if (!named.empty()) return parse_address(named, "the address of instance metadata", "http");
  const std::string mode = aws_option(config, profile, "ec2_metadata_service_endpoint_mode");
  return config.metadata_service(
      {}, lower(mode) == "ipv6" ? "http://[fd00:ec2::254]" : "http://169.254.169.254");
}

// 1. Ask for a session of IMDSv2. In a container beyond the hop limit the reply never arrives.
// 2. Ask for the role's name, and then for its credentials. Without a session that is IMDSv1.
Credential from_instance(const Config& config) {
  const auto url = instance_service(config);
  if (!url) return {};
  const Settings profile = chosen_aws_profile(config);
  const MetadataService service(
      config, Cloud::kAmazon,
      !aws_option(config, profile, "ec2_metadata_service_endpoint").empty());
  const auto session =
      service.try_ask({.method = "PUT",
                       .url = *url / "latest/api/token",
                       .headers = {{"x-aws-ec2-metadata-token-ttl-seconds", "300"}}},
                      2s);
  Headers headers;
  if (session && session->ok()) headers["x-aws-ec2-metadata-token"] = trim(session->body);
  const auto about = [&](std::string_view role) {
    return Request{.url = *url / cat("latest/meta-data/iam/security-credentials/", role),
                   .headers = headers};
  };
  const bool may_ask = !headers.empty() || !aws_flag(config, profile, "ec2_metadata_v1_disabled");
  Response reply{.status = 401};
  if (may_ask)
    reply = session ? service.ask(about("")) : service.try_ask(about(""), 1s).value_or(reply);
  if (!session && reply.status == 401) {
    service.fail(*url, "no IMDSv2 session arrives; a container needs a hop limit of 2");
  }
  if (!may_ask) return {.source = "it has no IMDSv2, and IMDSv1 is turned off"};
  if (reply.ok()) reply = service.ask(about(trim(reply.body)));
  if (!reply.ok()) return {.source = cat("HTTP ", reply.status)};
  const Node keys = parse_document(reply.body);
  // Other clouds have a service at this address too, which may answer any path.
  if (headers.empty() && !keys["AccessKeyId"]) return {.source = "it is not Amazon's"};
  note_metadata_success(*url);
  return from_reply(keys);
}

// The AWS CLI holds the session of `aws sso login` or `aws login`, and botocore can read it too.
Credential from_session(const Config& config, const std::string& name, bool is_sso) {
  // The name is an argument of the shell, which so takes it as text.
  Command command =
      Command::shell("`aws`",
                     "command -v aws >/dev/null && "
                     "exec aws configure export-credentials --format process --profile=\"$0\"");
  command.words.push_back(name);
  if (const auto output = run_command(command, config.client_options().timeout)) {
    return from_reply(parse_document(*output));
  }
  try {
    return ask_sdk(config, {is_sso ? "single sign-on" : "its login_session",
                            is_sso ? "botocore" : "botocore[crt]", "aws_profile", name});
  } catch (const AccessDenied& error) {
    throw AccessDenied(cat("version 2 of the `aws` command gave none; run `aws ",
                           is_sso ? "sso " : "", "login`. Without that command, ", error.what()));
  }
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
    try {
      return assume_role(config, *profile, &caller);
    } catch (const AccessDenied& error) {
      if (!profile->contains("mfa_serial")) throw;
      throw AccessDenied(cat(error.what(),
                             ". Its mfa_serial is not supported; set the variables "
                             "that `aws configure export-credentials` prints"));
    }
  }
  if (Credential keys = from_settings(*profile, "aws_"); !keys.empty()) return keys;
  if (profile->contains("credential_process")) {
    const auto output =
        run_command(Command::shell("the credential_process", profile->at("credential_process")),
                    config.client_options().timeout);
    if (!output) throw AccessDenied("its credential_process failed");
    return from_reply(parse_document(*output));
  }
  const bool is_sso = profile->contains("sso_session") || profile->contains("sso_start_url");
  if (is_sso || profile->contains("login_session")) return from_session(config, name, is_sso);
  if (profile->contains("web_identity_token_file")) {
    throw AccessDenied("it has a web_identity_token_file, but no role_arn");
  }
  return {};
}

Credential from_chosen_profile(const Config& config) {
  return from_profile(config, aws_profile_name(config), 0);
}

Credential from_legacy_file(const Config& config) {
  return ask_sdk(
      config, {"this old kind of key file", "botocore", "aws_profile", aws_profile_name(config)});
}

std::vector<CredentialSource> sources(const Config& config) {
  const CredentialSource profile{cat("the AWS profile ", quote(aws_profile_name(config))),
                                 from_chosen_profile};
  if (!config.get("profile").empty()) return {profile};
  std::vector<CredentialSource> all = {{"$AWS_ACCESS_KEY_ID", from_environment},
                                       {"$AWS_WEB_IDENTITY_TOKEN_FILE", from_web_identity},
                                       profile};
  // A role that the profile assumes with other credentials goes before the pod's own.
  if (const Settings entries = chosen_aws_profile(config);
      entries.contains("role_arn") &&
      (entries.contains("source_profile") || entries.contains("credential_source")) &&
      !entries.contains("web_identity_token_file")) {
    std::swap(all[1], all[2]);
  }
  if (const std::string path = legacy_aws_key_file(config); !path.empty()) {
    all.push_back({quote(path), from_legacy_file});
  }
  all.push_back({"the container's role", from_container});
  all.push_back({cat("instance metadata", instance_service(config) ? "" : " (turned off)"),
                 from_instance, true});
  return all;
}

}  // namespace

CredentialChain aws_credentials() {
  return {[](const Settings& settings) { return from_settings(settings, ""); }, sources};
}

}  // namespace mdsio::net
