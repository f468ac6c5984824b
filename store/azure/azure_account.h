// Finds an Azure storage account and its credentials.
#pragma once

#include "store/remote/credentials.h"

namespace mdsio::net {

struct AzureAccount {
  std::string name;  ///< Empty where an endpoint and a token are all that is known.
  Url endpoint;      ///< Of the blob service.

  /// `host` is the one in the dataset's URL, or empty. Throws InvalidArgument.
  static AzureAccount find(const Config& config, std::string_view host);
};

/// An account key is returned in Credential::secret, still in base64.
CredentialChain azure_credentials(const AzureAccount& account);

}  // namespace mdsio::net
