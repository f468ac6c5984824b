// A Store that lets a test step in around each operation: to fail it, lose its reply, or race it.
#pragma once

#include <functional>

#include <mdsio/store.h>

namespace mdsio::test {

class HookedStore final : public Store {
 public:
  /// `operation` is the method's name. A hook may be called from several threads.
  using Hook = std::function<void(std::string_view operation, std::string_view key)>;

  explicit HookedStore(const Location& inner) : inner_(inner.open()) {}

  Hook before;  ///< Throwing here fails the operation.
  Hook after;   ///< Throwing here loses the reply of a write that happened.
  /// Sends each write twice and gives the second answer, as curl does when a reply is lost.
  bool resend = false;

  std::string url(std::string_view key = {}) const override { return inner_->url(key); }
  std::optional<Object> get(std::string_view key, std::uint64_t limit) override {
    if (before) before("get", key);
    return inner_->get(key, limit);
  }
  void read(std::string_view key, Range range, const ReadSink& sink) override {
    if (before) before("read", key);
    inner_->read(key, range, sink);
  }
  std::optional<ObjectInfo> stat(std::string_view key) override {
    if (before) before("stat", key);
    return inner_->stat(key);
  }
  std::vector<ObjectInfo> list(std::string_view prefix) override {
    if (before) before("list", prefix);
    return inner_->list(prefix);
  }
  std::optional<Version> create(std::string_view key, const Payload& data) override {
    return write("create", key, [&] { return inner_->create(key, data); });
  }
  std::optional<Version> replace(std::string_view key, Bytes data,
                                 const Version& expected) override {
    return write("replace", key, [&] { return inner_->replace(key, data, expected); });
  }
  void remove(std::string_view key) override {
    if (before) before("remove", key);
    inner_->remove(key);
  }

 private:
  template <class Write>
  std::optional<Version> write(std::string_view operation, std::string_view key, Write send) {
    if (before) before(operation, key);
    if (resend) send();
    auto version = send();
    if (after) after(operation, key);
    return version;
  }

  std::shared_ptr<Store> inner_;
};

}  // namespace mdsio::test
