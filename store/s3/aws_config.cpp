#include "store/s3/aws_config.h"

#include "base/text.h"

namespace mdsio::net {
namespace {

// Adds the entries of one section of an INI file. Those indented below "s3 =" become "s3.name".
void read_section(std::string_view text, std::string_view name, bool labelled,
                  std::optional<Settings>& entries) {
  bool inside = false;
  std::string group;
  while (!text.empty()) {
    const std::string_view whole = take_until(text, '\n');
    std::string_view line = trim(whole);
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    if (line.starts_with('[')) {
      std::string_view title = trim(take_until(line, ']').substr(1));
      const bool has_label = labelled && title.starts_with("profile ");
      if (has_label) title = trim(title.substr(8), " \t\"");
      inside = title == name && (!labelled || has_label || name == "default");
      if (inside && !entries) entries.emplace();
      group.clear();
    } else if (inside) {
      const std::string key = lower(trim(take_until(line, '=')));
      if (!whole.starts_with(' ') && !whole.starts_with('\t')) {
        group = trim(line).empty() ? key + '.' : "";
      }
      (*entries)[group + key] = trim(line);
    }
  }
}

// An unreadable file matters only if the credentials must come from it, and is reported then.
Settings chosen_profile(const Config& config) {
  try {
    return aws_profile(config, aws_profile_name(config)).value_or(Settings());
  } catch (const StoreError&) {
    return {};
  }
}

}  // namespace

std::string aws_profile_name(const Config& config) {
  const std::string name = config.get("profile", {"AWS_PROFILE", "AWS_DEFAULT_PROFILE"});
  return name.empty() ? "default" : name;
}

std::optional<Settings> aws_profile(const Config& config, const std::string& name) {
  std::optional<Settings> entries;
  if (const auto text = read_text_file(config.path("AWS_CONFIG_FILE", ".aws/config"))) {
    read_section(*text, name, true, entries);
  }
  if (const auto text =
          read_text_file(config.path("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"))) {
    read_section(*text, name, false, entries);
  }
  return entries;
}

std::string aws_region(const Config& config, const Settings& profile) {
  std::string region = config.get("region", {"AWS_REGION", "AWS_DEFAULT_REGION"});
  if (region.empty()) region = lookup(profile, "region");
  if (region.empty()) return "us-east-1";
  if (percent_encode(region) != region) {
    throw InvalidArgument(cat(quote(region), " is not the name of a region"));
  }
  return region;
}

std::string aws_host(std::string_view service, std::string_view region) {
  return cat(service, '.', region, ".amazonaws.com", region.starts_with("cn-") ? ".cn" : "");
}

S3Address S3Address::find(const Config& config, std::string bucket) {
  const Settings profile = chosen_profile(config);
  auto endpoint = config.address("endpoint_url",
                                 {"S3_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  for (const char* entry : {"s3.endpoint_url", "endpoint_url"}) {
    if (!endpoint && profile.contains(entry)) endpoint = parse_address(profile.at(entry), entry);
  }
  std::string style = config.get("addressing_style");
  if (style.empty()) style = lookup(profile, "s3.addressing_style");
  if (style.empty() || style == "auto") {
    // The certificate does not cover a bucket with a dot in its name.
    const bool fits = is_label(bucket) && lower(bucket) == bucket;
    style = fits && !endpoint ? "virtual" : "path";
  }
  if (style != "virtual" && style != "path") {
    throw InvalidArgument(
        cat("the setting addressing_style is ", quote(style), ", but must be path or virtual"));
  }
  return {std::move(bucket), aws_region(config, profile), std::move(endpoint), style == "virtual"};
}

Url S3Address::url() const {
  Url server = endpoint.value_or(Url{.scheme = "https", .host = aws_host("s3", region)});
  if (!bucket_in_host) return server / bucket;
  server.host = cat(bucket, '.', server.host);
  return server;
}

}  // namespace mdsio::net
