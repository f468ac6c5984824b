// Asks a vendor's Python SDK for the credentials of a source that we recognise but do not support.
//
// The SDK runs in a process of its own, python/mdsio/_sdks.py. So it can be ended at any moment, it
// is never caught in a fork, and it sees the environment as it was when the store was opened.
#pragma once

#include <string>
#include <vector>

namespace mdsio::net {

class Config;
struct Credential;

/// The first words of the command that asks an SDK. Set them once, before any store is opened.
void set_sdk_command(std::vector<std::string> words);

struct SdkQuestion {
  std::string feature;   ///< What we do not support: "single sign-on".
  std::string package;   ///< What to install.
  std::string function;  ///< The one in _sdks.py that answers.
  std::string argument;  ///< Other users can see it, so it is no secret.
};

/// Never empty. Throws AccessDenied, with the remedy if there is no SDK to ask, or StoreError if
/// the SDK's service is down.
Credential ask_sdk(const Config& config, const SdkQuestion& question);

}  // namespace mdsio::net
