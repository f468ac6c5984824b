#include "store/remote/config.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "format/number.h"

namespace mdsio::net {
namespace {

constexpr std::uint64_t kOutageSeconds = 300;

// OpenSSL trusts those files of a folder that are named after a hash, such as 5ed36f99.0.
std::string a_certificate_in(const std::string& folder) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.path().extension() == ".0" && entry.is_regular_file(error)) return entry.path();
  }
  return {};
}

// The names that boto3, fsspec and Polars use for our settings.
constexpr std::pair<std::string_view, std::string_view> kAliases[] = {
    {"anon", "anonymous"},
    {"aws_access_key_id", "access_key_id"},
    {"aws_region", "region"},
    {"aws_secret_access_key", "secret_access_key"},
    {"aws_session_token", "session_token"},
    {"endpoint", "endpoint_url"},
    {"key", "access_key_id"},
    {"region_name", "region"},
    {"secret", "secret_access_key"},
    {"token", "session_token"}};

Settings check_names(const Settings& given, Names known, std::string_view whose) {
  std::ranges::sort(known);
  Settings settings;
  for (const auto& [name, value] : given) {
    std::string_view canonical = name;
    for (const auto& [alias, meaning] : kAliases) {
      if (name == alias && !std::ranges::binary_search(known, alias)) canonical = meaning;
    }
    if (!std::ranges::binary_search(known, canonical)) {
      std::string list;
      for (const std::string_view each : known) list += cat(list.empty() ? "" : ", ", each);
      throw InvalidArgument(
          cat("unknown setting ", quote(name), whose, "; the known ones are ", list));
    }
    if (!trim(value).empty()) settings[std::string(canonical)] = trim(value);
  }
  return settings;
}

std::optional<bool> parse_flag(std::string_view text) {
  const std::string word = lower(text);
  if (word == "true" || word == "1" || word == "yes") return true;
  if (word.empty() || word == "false" || word == "0" || word == "no") return false;
  return {};
}

[[noreturn]] void refuse(std::string_view setting, std::string_view value,
                         std::string_view wanted) {
  throw InvalidArgument(
      cat("the setting ", setting, " is ", quote(value), ", but must be ", wanted));
}

}  // namespace

Config::Config(std::string_view scheme, const StorageOptions& options, const Names& own,
               Names secret)
    : scheme_(scheme), secret_(std::move(secret)), callback_(options.credentials) {
  Names known = {"anonymous", "ca_bundle", "outage_timeout", "retries", "timeout"};
  known.insert(known.end(), own.begin(), own.end());
  known.insert(known.end(), secret_.begin(), secret_.end());
  settings_ = check_names(options.settings, known, cat(" in storage_options for ", scheme, "://"));
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    std::string_view value = *entry;
    const std::string_view name = take_until(value, '=');
    environment_.emplace(name, trim(value));
  }
}

bool is_single_writer(const StorageOptions& options) {
  const std::string setting(trim(lookup(options.settings, "single_writer")));
  const auto value = parse_flag(setting);
  if (!value) refuse("single_writer", setting, "true or false");
  const char* variable = std::getenv("MDSIO_SINGLE_WRITER");
  return *value || (variable != nullptr && parse_flag(trim(variable)).value_or(false));
}

std::string Config::get(std::string_view setting, const Names& variables) const {
  std::string value = lookup(settings_, setting);
  for (const std::string_view name : variables) {
    if (value.empty()) value = lookup(environment_, name);
  }
  return value;
}

bool Config::flag(std::string_view setting) const {
  const auto value = parse_flag(get(setting));
  if (!value) refuse(setting, get(setting), "true or false");
  return *value;
}

bool Config::variable_is_true(std::string_view name) const {
  return parse_flag(variable(name)).value_or(false);
}

std::uint64_t Config::number(std::string_view setting, std::uint64_t fallback, std::uint64_t low,
                             std::uint64_t high) const {
  const std::string text = get(setting);
  if (text.empty()) return fallback;
  if (setting.ends_with("_size")) {
    const std::uint64_t size = parse_size(text);
    if (size >= low && size <= high) return size;
    refuse(setting, text, cat("from ", format_size(low), " to ", format_size(high)));
  }
  const auto value = parse_unsigned(text);
  if (value && *value >= low && *value <= high) return *value;
  refuse(setting, text, cat("a whole number from ", low, " to ", high));
}

std::optional<Url> Config::address(std::string_view setting, const Names& variables,
                                   std::string_view scheme) const {
  if (!get(setting).empty()) return parse_address(get(setting), setting, scheme);
  for (const std::string_view name : variables) {
    if (!variable(name).empty()) return parse_address(variable(name), cat('$', name), scheme);
  }
  return {};
}

std::optional<Url> Config::metadata_service(std::string_view name,
                                            std::string_view standard) const {
  const auto chosen = address({}, {name}, "http");
  return chosen || variable_is_true("MDSIO_NO_METADATA") ? chosen : Url::parse(standard);
}

std::string Config::path(std::string_view name, std::string_view fallback) const {
  std::string path = variable(name);
  if (path.empty()) path = cat("~/", fallback);
  return path.starts_with("~/") ? variable("HOME") + path.substr(1) : path;
}

ClientOptions Config::client_options() const {
  ClientOptions options;
  options.retries = number("retries", options.retries, 0, 1'000'000);
  if (const std::string text = get("timeout"); !text.empty()) {
    const double seconds = parse_exactly<double>(text).value_or(0);
    if (!(seconds > 0)) refuse("timeout", text, "a number of seconds above 0");
    options.timeout = Milliseconds(std::llround(std::ceil(std::min(seconds, 1e9) * 1000)));
  }
  // Whoever lowers one of the other two limits wants to fail sooner.
  const bool has_own_limits =
      options.retries < ClientOptions().retries || options.timeout < ClientOptions().timeout;
  options.outage_timeout = std::chrono::seconds(
      number("outage_timeout", has_own_limits ? 0 : kOutageSeconds, 0, 1'000'000'000));
  options.expects_server = !get("outage_timeout").empty();
  Route& route = options.route;
  route.ca_file = get("ca_bundle", {scheme_ == "s3" ? "AWS_CA_BUNDLE" : ""});
  if (route.ca_file.empty()) {
    route.ca_file = get({}, {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"});
    route.ca_folder = variable("SSL_CERT_DIR");
  }
  if (std::error_code error; std::filesystem::is_directory(route.ca_file, error)) {
    route.ca_folder = std::exchange(route.ca_file, {});
  }
  // Without a file, newer versions of libcurl load their built-in one beside the folder.
  if (route.ca_file.empty()) route.ca_file = a_certificate_in(route.ca_folder);
  return options;
}

Settings Config::call_back() const {
  Names known = secret_;
  known.insert(known.end(), {"expires_at", "expires_in"});
  return check_names(callback_(), known, " from the credentials callback");
}

Url parse_address(const std::string& text, std::string_view source, std::string_view scheme) {
  auto url = Url::parse(text.find("://") == std::string::npos ? cat(scheme, "://", text) : text);
  if (!url || !url->login.empty()) {
    throw InvalidArgument(cat(source, " must be an http or https URL without a user or password"));
  }
  return *url;
}

}  // namespace mdsio::net
