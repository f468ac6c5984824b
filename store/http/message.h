// HTTP requests and responses.
#pragma once

#include <map>
#include <string>

#include <mdsio/store.h>

#include "store/http/url.h"

namespace mdsio::net {

/// Names are in lower case.
using Headers = std::map<std::string, std::string>;

/// The value of a header or a setting. Empty if there is none.
inline std::string lookup(const std::map<std::string, std::string>& values, std::string_view name) {
  const auto found = values.find(std::string(name));
  return found == values.end() ? std::string() : found->second;
}

struct Request {
  std::string method = "GET";
  Url url;
  Headers headers;
  /// The body is `part` of `payload`, or else `text`.
  std::string text;
  const Payload* payload = nullptr;
  Range part;
  /// The URL is already signed, so no credential is added.
  bool presigned = false;

  std::uint64_t body_size() const {
    return payload != nullptr ? std::min(part.length, payload->size() - part.offset) : text.size();
  }
  /// Passes up to `length` bytes of the body to `sink`.
  void read_body(std::uint64_t offset, std::uint64_t length, const ByteSink& sink) const {
    length = std::min(length, body_size() - offset);
    if (length == 0) return;
    if (payload == nullptr) return sink(Bytes(text).substr(offset, length));
    payload->read({part.offset + offset, length}, sink);
  }
};

struct Response {
  int status = 0;
  Headers headers;
  std::string body;  ///< Unless a Receiver took it.
  unsigned attempts = 1;

  bool ok() const { return status / 100 == 2; }
  std::string header(std::string_view name) const { return lookup(headers, name); }
};

/// Receives the body of a successful reply as it arrives, across any number of attempts.
class Receiver {
 public:
  virtual ~Receiver() = default;
  virtual void begin(const Response& head) = 0;
  /// Returns false to end the transfer.
  virtual bool take(Bytes bytes) = 0;
  /// The number of distinct bytes received so far.
  virtual std::uint64_t progress() const = 0;
};

}  // namespace mdsio::net
