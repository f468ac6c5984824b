// Reads the environment variables and configuration files of the AWS tools.
#pragma once

#include "store/remote/credentials.h"

namespace mdsio::net {

/// The profile that the settings or the environment choose, or "default".
std::string aws_profile_name(const Config& config);
/// Its entries in ~/.aws/config and ~/.aws/credentials. Nothing if neither has it.
std::optional<Settings> aws_profile(const Config& config, const std::string& name);

/// `profile` is the chosen one.
std::string aws_region(const Config& config, const Settings& profile);
/// "s3.eu-west-1.amazonaws.com"
std::string aws_host(std::string_view service, std::string_view region);

/// The region and endpoint of a bucket.
struct S3Address {
  std::string bucket;
  std::string region;
  std::optional<Url> endpoint;
  bool bucket_in_host = false;

  /// Throws InvalidArgument.
  static S3Address find(const Config& config, std::string bucket);
  Url url() const;
};

CredentialChain aws_credentials();

}  // namespace mdsio::net
