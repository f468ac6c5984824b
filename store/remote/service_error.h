// Parses the services' error replies.
#pragma once

#include "store/http/message.h"

namespace mdsio::net {

struct ServiceError {
  std::string code;  ///< "NoSuchKey". Empty if the reply names none.
  std::string message;
};

/// Knows the forms of S3, STS, Azure, Google, OAuth and Hugging Face.
ServiceError service_error(const Response& response);

/// "HTTP 403 AccessDenied: Access Denied", safe for a terminal, with `secrets` redacted.
std::string describe(const Response& response, const std::vector<std::string>& secrets);

}  // namespace mdsio::net
