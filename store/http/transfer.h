// One request and its reply, on the event loop: no retries and no redirects.
#pragma once

#include <chrono>
#include <exception>
#include <span>

#include "store/http/message.h"

namespace mdsio::net {

using Milliseconds = std::chrono::milliseconds;

struct Route {
  /// The certificates that TLS trusts. If both are empty, those of the system.
  std::string ca_file;
  std::string ca_folder;
  /// Ignores $https_proxy and the other proxy variables.
  bool direct = false;
  /// With zero, only the stall timeout limits the time to connect.
  Milliseconds connect_limit{0};
};

struct TransferResult {
  enum class Failure { kNone, kUnreachable, kBroken, kStalled, kPermanent };
  Failure failure = Failure::kNone;
  std::string cause;
  Response response;
};

/// The two ends of a transfer's data. Called on the loop's thread, so it must not wait.
/// An exception from any method but on_end() ends the transfer.
class TransferHandler {
 public:
  enum class Flow { kGoOn, kPause, kStop };

  virtual ~TransferHandler() = default;
  /// The head and the body of a successful reply, if the transfer streams.
  virtual void on_head(const Response& head) = 0;
  /// After kPause, the same bytes come again once the transfer is resumed.
  virtual Flow on_body(Bytes bytes) = 0;
  /// Copies some of the request's body, from `offset` on. Returns how much; 0 pauses the transfer.
  virtual std::size_t on_upload(std::uint64_t offset, std::span<char> out) = 0;
  /// The last call, unless the transfer is cancelled. `error` is what another method threw.
  virtual void on_end(TransferResult result, std::exception_ptr error) = 0;
};

/// Made on any thread. Its methods are for the loop's thread, outside of the handler's calls.
class Transfer {
 public:
  /// Keeps no reference to `request` or `route`. Unless it `streams`, the body is in the result.
  /// The transfer gives up after `stall_timeout` without progress; a pause does not count.
  static std::shared_ptr<Transfer> create(const Request& request, const Route& route,
                                          Milliseconds stall_timeout, bool streams);
  virtual ~Transfer() = default;

  /// The loop keeps the transfer and `handler` alive until the end.
  virtual void start(std::shared_ptr<TransferHandler> handler) = 0;
  /// These do nothing after the end.
  virtual void resume() = 0;
  virtual void cancel() = 0;
};

}  // namespace mdsio::net
