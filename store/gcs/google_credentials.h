// The places where Google's tools look for credentials.
#pragma once

#include "store/remote/credentials.h"

namespace mdsio::net {

/// An HMAC key comes as `id` and `secret`, and all else as a bearer token.
CredentialChain google_credentials();

}  // namespace mdsio::net
