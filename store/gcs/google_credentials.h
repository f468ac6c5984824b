// The places where Google's tools look for credentials.
#pragma once

#include "store/remote/credentials.h"

namespace mdsio::net {

/// An HMAC key is returned in `id` and `secret`. Every other credential is a bearer token.
CredentialChain google_credentials();

}  // namespace mdsio::net
