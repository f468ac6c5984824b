// The services' request signatures. Each function adds its headers to a finished request.
#pragma once

#include "store/http/message.h"
#include "store/remote/credentials.h"

namespace mdsio::net {

/// Google's V4 signature is Amazon's under other names.
struct SignatureDialect {
  std::string_view family;
  std::string_view header_prefix;
  std::string_view service;
};
inline constexpr SignatureDialect kS3Signature{"AWS4", "x-amz-", "s3"};
inline constexpr SignatureDialect kStsSignature{"AWS4", "x-amz-", "sts"};
inline constexpr SignatureDialect kGcsSignature{"GOOG4", "x-goog-", "storage"};

void sign_v4(Request& request, const SignatureDialect& dialect, const Credential& credential,
             std::string_view region, Time time);

/// Adds Content-MD5. Call it before signing.
void add_content_md5(Request& request);

/// What Azure's Shared Key signs.
std::string shared_key_text(const Request& request, std::string_view account);
/// `key` is the account's key, decoded.
void sign_shared_key(Request& request, std::string_view account, Bytes key);

}  // namespace mdsio::net
