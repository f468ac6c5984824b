#include "store/s3/aws_config.h"

#include <algorithm>

#include "base/text.h"

namespace mdsio::net {
namespace {

// A group of regions with a domain of its own. The last is for all other regions.
struct Partition {
  std::string_view region_prefix;
  std::string_view domain;
  std::string_view dual_stack_domain;
};
constexpr Partition kPartitions[] = {{"cn-", "amazonaws.com.cn", "api.amazonwebservices.com.cn"},
                                     {"eusc-", "amazonaws.eu", "api.amazonwebservices.eu"},
                                     {"us-iso-", "c2s.ic.gov", "api.aws.ic.gov"},
                                     {"us-isob-", "sc2s.sgov.gov", "api.aws.scloud"},
                                     {"eu-isoe-", "cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"},
                                     {"us-isof-", "csp.hci.ic.gov", "api.aws.hci.ic.gov"},
                                     {"", "amazonaws.com", "api.aws"}};

// Amazon reserves these endings for buckets that have other hosts and other signatures.
constexpr std::pair<std::string_view, std::string_view> kUnsupportedBuckets[] = {
    {"--x-s3", "an S3 Express directory bucket"},
    {"--xa-s3", "an access point of an S3 Express directory bucket"},
    {"--op-s3", "an access point of S3 on Outposts"},
    {".mrap", "a multi-region access point"}};

const Partition& partition_of(std::string_view region) {
  return *std::ranges::find_if(
      kPartitions, [&](const Partition& each) { return region.starts_with(each.region_prefix); });
}

// Adds the entries of the section "[label name]" of an INI file. Those indented below "s3 =" become
// "s3.name".
void read_section(std::string_view text, std::string_view label, std::string_view name,
                  std::optional<Settings>& entries) {
  bool inside = false;
  std::string group;
  while (!text.empty()) {
    const std::string_view whole = take_until(text, '\n');
    std::string_view line = trim(whole);
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    if (line.starts_with('[')) {
      std::string_view title = trim(take_until(line, ']').substr(1));
      const bool has_label = !label.empty() && title.starts_with(cat(label, ' '));
      if (has_label) title = trim(title.substr(label.size()), " \t\"");
      inside = title == name &&
               (label.empty() || has_label || (label == "profile" && name == "default"));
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

std::string config_file(const Config& config) {
  return read_text_file(config.path("AWS_CONFIG_FILE", ".aws/config")).value_or("");
}

std::optional<Url> address_in(const Settings& entries, const std::string& name) {
  const std::string text = lookup(entries, name);
  return text.empty() ? std::nullopt : std::optional(parse_address(text, name));
}

// The endpoint that the AWS tools would use for `service`, if it is not Amazon's usual one.
std::optional<Url> configured_endpoint(const Config& config, const Settings& profile,
                                       std::string_view service, std::string_view variable) {
  if (aws_flag(config, profile, "ignore_configured_endpoint_urls")) return {};
  if (auto url = config.address({}, {variable, "AWS_ENDPOINT_URL"})) return url;
  const std::string entry = cat(service, ".endpoint_url");
  if (const std::string name = lookup(profile, "services"); !name.empty()) {
    std::optional<Settings> services;
    read_section(config_file(config), "services", name, services);
    if (!services) {
      throw InvalidArgument(cat("the AWS profile ", quote(aws_profile_name(config)),
                                " names the services ", quote(name),
                                ", but the config file has no such section"));
    }
    if (auto url = address_in(*services, entry)) return url;
  }
  if (auto url = address_in(profile, entry)) return url;
  const auto url = address_in(profile, "endpoint_url");
  // One of Amazon's hosts serves one service, which in a profile for datasets is S3.
  return url && service != "s3" && is_amazon(*url) ? std::nullopt : url;
}

}  // namespace

std::string aws_profile_name(const Config& config) {
  const std::string name = config.get("profile", {"AWS_PROFILE", "AWS_DEFAULT_PROFILE"});
  return name.empty() ? "default" : name;
}

std::optional<Settings> aws_profile(const Config& config, const std::string& name) {
  std::optional<Settings> entries;
  read_section(config_file(config), "profile", name, entries);
  if (const auto text =
          read_text_file(config.path("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"))) {
    read_section(*text, {}, name, entries);
  }
  return entries;
}

// An unreadable file matters only if the credentials must come from it, and is reported then.
Settings chosen_aws_profile(const Config& config) {
  try {
    return aws_profile(config, aws_profile_name(config)).value_or(Settings());
  } catch (const StoreError&) {
    return {};
  }
}

std::string aws_option(const Config& config, const Settings& profile, std::string_view name) {
  std::string variable = "AWS_";
  for (const char c : name) variable += c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  const std::string value = config.variable(variable);
  return value.empty() ? lookup(profile, name) : value;
}

bool aws_flag(const Config& config, const Settings& profile, std::string_view name) {
  return lower(aws_option(config, profile, name)) == "true";
}

std::string legacy_aws_key_file(const Config& config) {
  const auto text_of = [](const std::string& path) {
    try {
      return read_text_file(path).value_or("");
    } catch (const StoreError&) {
      return std::string();  // botocore too passes over a file that it cannot read.
    }
  };
  if (!config.variable("AWS_CREDENTIAL_FILE").empty()) {
    std::string path = config.path("AWS_CREDENTIAL_FILE", "");
    if (text_of(path).find("AWSAccessKeyId") != std::string::npos) return path;
  }
  std::vector<std::string> paths = {config.path("BOTO_CONFIG", ".boto")};
  if (config.variable("BOTO_CONFIG").empty()) paths.insert(paths.begin(), "/etc/boto.cfg");
  for (const std::string& path : paths) {
    std::optional<Settings> entries;
    read_section(text_of(path), {}, "Credentials", entries);
    if (entries && entries->contains("aws_access_key_id")) return path;
  }
  return {};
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

Url sts_endpoint(const Config& config, std::string_view region) {
  const Settings profile = chosen_aws_profile(config);
  if (auto url = configured_endpoint(config, profile, "sts", "AWS_ENDPOINT_URL_STS")) return *url;
  const bool dual_stack = aws_flag(config, profile, "use_dualstack_endpoint");
  // In GovCloud the usual host is the FIPS one.
  const bool fips = aws_flag(config, profile, "use_fips_endpoint") &&
                    (dual_stack || !region.starts_with("us-gov-"));
  const Partition& partition = partition_of(region);
  return {.scheme = "https",
          .host = cat(fips ? "sts-fips." : "sts.", region, '.',
                      dual_stack ? partition.dual_stack_domain : partition.domain)};
}

bool is_amazon(const Url& url) {
  return std::ranges::any_of(kPartitions, [&](const Partition& each) {
    return url.host.ends_with(cat('.', each.domain));
  });
}

S3Address S3Address::find(const Config& config, std::string bucket) {
  const Settings profile = chosen_aws_profile(config);
  auto endpoint = config.address("endpoint_url", {"S3_ENDPOINT_URL"});
  if (!endpoint) endpoint = configured_endpoint(config, profile, "s3", "AWS_ENDPOINT_URL_S3");
  for (const auto& [ending, kind] : kUnsupportedBuckets) {
    if (!bucket.ends_with(ending) || (endpoint && !is_amazon(*endpoint))) continue;
    throw InvalidArgument(cat("s3://", bucket, " is ", kind,
                              ", which is not supported. Use a general purpose bucket, or mount "
                              "this one with mountpoint-s3"));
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
  const bool dual_stack = aws_flag(config, profile, "use_dualstack_endpoint") ||
                          lower(lookup(profile, "s3.use_dualstack_endpoint")) == "true";
  return {std::move(bucket), aws_region(config, profile), std::move(endpoint), style == "virtual",
          cat(aws_flag(config, profile, "use_fips_endpoint") ? "s3-fips" : "s3",
              dual_stack ? ".dualstack" : "")};
}

Url S3Address::url() const {
  Url server = endpoint.value_or(
      Url{.scheme = "https", .host = cat(service, '.', region, '.', partition_of(region).domain)});
  if (!bucket_in_host) return server / bucket;
  server.host = cat(bucket, '.', server.host);
  return server;
}

}  // namespace mdsio::net
