// The cryptography for signing requests, on OpenSSL. Digests are raw bytes.
#pragma once

#include <optional>
#include <string>

#include <mdsio/buffer.h>

namespace mdsio::net {

std::string hmac_sha256(Bytes key, Bytes message);
/// RSASSA-PKCS1-v1_5. Nothing if `pem` is no private key.
std::optional<std::string> sign_rsa_sha256(std::string_view pem, Bytes message);

std::string base64(Bytes bytes);
/// Unpadded base64url, as in a JSON Web Token.
std::string base64_url(Bytes bytes);
std::optional<std::string> decode_base64(std::string_view text);

}  // namespace mdsio::net
