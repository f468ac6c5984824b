// Reads the environment variables and configuration files of the AWS tools.
#pragma once

#include "store/remote/credentials.h"

namespace mdsio::net {

/// The profile that the settings or the environment choose, or "default".
std::string aws_profile_name(const Config& config);
/// Its entries in ~/.aws/config and ~/.aws/credentials. Nothing if neither has it.
std::optional<Settings> aws_profile(const Config& config, const std::string& name);

/// The entries of the chosen profile. Empty if it is missing or cannot be read.
Settings chosen_aws_profile(const Config& config);
/// The variable $AWS_<NAME>, or else the entry `name` of `profile`.
std::string aws_option(const Config& config, const Settings& profile, std::string_view name);
bool aws_flag(const Config& config, const Settings& profile, std::string_view name);

/// The file of boto 2 or of the EC2 tools that holds a key, or "".
std::string legacy_aws_key_file(const Config& config);

/// `profile` is the chosen one.
std::string aws_region(const Config& config, const Settings& profile);
/// Where roles are assumed. Throws InvalidArgument.
Url sts_endpoint(const Config& config, std::string_view region);
/// Whether Amazon runs the server, in any of its partitions.
bool is_amazon(const Url& url);

/// The region and endpoint of a bucket.
struct S3Address {
  std::string bucket;
  std::string region;
  std::optional<Url> endpoint;
  bool bucket_in_host = false;
  std::string service = "s3";  ///< The start of Amazon's host name, such as "s3-fips.dualstack".

  /// Throws InvalidArgument.
  static S3Address find(const Config& config, std::string bucket);
  Url url() const;
};

CredentialChain aws_credentials();

}  // namespace mdsio::net
