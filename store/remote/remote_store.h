// The base class of all HTTP stores: it signs and sends requests, reads objects and reports errors.
// It is read-only unless a subclass overrides the writes.
#pragma once

#include "store/remote/credentials.h"

namespace mdsio::net {

class Download;

/// The server does not understand a request, or does not offer what it asks for.
class Unsupported : public StoreError {
 public:
  using StoreError::StoreError;
};

/// The server still answers 429 after all retries.
class Throttled : public StoreError {
 public:
  using StoreError::StoreError;
};

class RemoteStore : public Store {
 public:
  std::string url(std::string_view key = {}) const override;
  std::optional<Object> get(std::string_view key, std::uint64_t limit) override;
  void read(std::string_view key, Range range, const ReadSink& sink) override;
  std::optional<ObjectInfo> stat(std::string_view key) override;

  std::optional<Version> create(std::string_view key, const Payload& data) override;
  std::optional<Version> replace(std::string_view key, Bytes data,
                                 const Version& expected) override;
  void remove(std::string_view key) override;
  void check_writable(bool creating) override;

  /// The steps of read(), which return the number of bytes. If the server describes the object,
  /// `on_object` gets that before `sink` gets any. It may be empty.
  Procedure<std::uint64_t> read_steps(std::string_view key, Range range, const ReadSink& sink,
                                      const std::function<void(const ObjectInfo&)>& on_object);
  /// The steps of stat().
  virtual Procedure<std::optional<ObjectInfo>> stat_steps(std::string_view key);

 protected:
  /// `name` is the folder's URL, without secrets.
  RemoteStore(std::string name, Config config, CredentialChain chain);

  // The next four may be called on the event loop, so they must not wait.

  /// Builds a GET of the object. Unless `fresh`, it may use a cached location.
  virtual Request locate(std::string_view key, bool fresh) = 0;
  /// Adds a bearer token, a query and headers. Called for an empty credential too.
  virtual void sign(Request& request, const Credential& credential);
  virtual RetryDecision decide_retry(const Request& /*request*/, const Response& /*response*/) {
    return RetryDecision::kByStatus;
  }
  /// A sentence to add to the message for an error reply, or empty.
  virtual std::string advice(const Response& /*response*/) const { return {}; }

  struct Action {
    std::string_view verb;  ///< For "cannot <verb>".
    std::string_view key;
  };
  static constexpr Action kList{"list", {}};
  using MakeRequest = std::function<Request()>;

  /// The reply, whatever its status. `make` is called for every attempt.
  Procedure<Response> send_steps(Action action, const MakeRequest& make,
                                 Receiver* receiver = nullptr) {
    return send_steps(client_, action, make, receiver);
  }
  Response send(Action action, const MakeRequest& make) { return send_steps(action, make).run(); }
  Response send(Action action, const Request& request) {
    return send(action, [&] { return request; });
  }
  /// Throws unless the reply is a success.
  Response require(Action action, const MakeRequest& make);
  /// Sends a clean-up request with a short timeout, even if this thread was interrupted.
  void clean_up(const MakeRequest& make) noexcept;
  /// Throws the StoreError that fits the reply.
  [[noreturn]] void fail(Action action, const Response& response);
  [[noreturn]] void fail(Action action, std::string_view cause) const;
  /// False if the reply is a success, true if it says that the object is missing. Else throws.
  bool is_missing(Action action, const Response& response);

  /// get(), with more parameters in the URL.
  std::optional<Object> get_with(std::string_view key, std::uint64_t limit, const Pairs& query);
  /// stat() of an object with a content encoding, whose size only a download tells.
  Procedure<std::optional<ObjectInfo>> measure_steps(std::string_view key);

  /// May wait, to find or renew it.
  std::shared_ptr<const Credential> credential();
  Procedure<std::shared_ptr<const Credential>> credential_steps();
  /// Waits only if there has been none yet, which is never so once send_steps() has begun.
  std::shared_ptr<const Credential> latest_credential();
  const Config& config() const { return config_; }
  /// Throws InvalidArgument for a key outside the folder.
  void check_key(std::string_view key) const;

 private:
  /// The credential that one call last sent, and whether the call has renewed it.
  struct Signature {
    std::shared_ptr<const Credential> used;
    bool renewed = false;
  };

  Procedure<Response> send_steps(const Client& client, Action action, const MakeRequest& make,
                                 Receiver* receiver);
  Procedure<Request> sign_steps(const Request& plain, Signature& signature);
  Procedure<RetryDecision> retry_steps(const Request& request, const Response& response,
                                       Signature& signature);
  /// The last reply, which is a success or says that the object is missing.
  Procedure<Response> fetch(std::string_view key, bool fresh, Download& download,
                            const Pairs* query = nullptr);

  std::string name_;
  Config config_;
  Client client_;
  CredentialCache credentials_;
};

}  // namespace mdsio::net
