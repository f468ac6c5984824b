// A Store that meets one fault, and one rival, at chosen operations. Thread-safe.
#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include <mdsio/store.h>

namespace mdsio::test {

enum class StoreFault {
  kFail,        ///< The operation fails and has no effect.
  kLostReply,   ///< It has its effect, and fails.
  kLostRetry,   ///< A write has its effect, and its retry is refused.
  kLate,        ///< A write fails, and has its effect before the next one or at the very end.
  kOutOfSpace,  ///< This write and all later ones fail.
  kOutage,      ///< It has its effect, but this and all later operations fail.
};

class TroubledStore final : public Store {
 public:
  struct Script {
    std::optional<StoreFault> fault;
    unsigned fault_at = 0;  ///< The number of operations before it.
    /// Runs to its end before the operation `rival_at`.
    std::function<void()> rival;
    unsigned rival_at = 0;
    /// False hides the folder, as a service would.
    bool local = true;
  };

  TroubledStore(std::shared_ptr<Store> inner, Script script)
      : inner_(std::move(inner)), script_(std::move(script)) {}

  /// Lets a late write land, and returns whether the fault struck.
  bool finish();

  std::string url(std::string_view key = {}) const override { return inner_->url(key); }
  std::optional<Object> get(std::string_view key, std::uint64_t limit) override;
  void read(std::string_view key, Range range, const ReadSink& sink) override;
  std::optional<ObjectInfo> stat(std::string_view key) override;
  std::vector<ObjectInfo> list(std::string_view prefix) override;
  std::optional<Version> create(std::string_view key, const Payload& data) override;
  std::optional<Version> replace(std::string_view key, Bytes data,
                                 const Version& expected) override;
  void remove(std::string_view key) override;
  void sync(std::string_view key) override;
  std::optional<std::filesystem::path> local_path(std::string_view key) const override {
    return script_.local ? inner_->local_path(key) : std::nullopt;
  }

 private:
  using Write = std::function<std::optional<Version>()>;

  std::optional<StoreFault> begin(bool writes);
  void fail_if(std::optional<StoreFault> fault) const;
  std::optional<Version> write(const Write& work);
  void land_late_write();

  std::shared_ptr<Store> inner_;
  Script script_;
  std::mutex mutex_;
  unsigned operations_ = 0;
  bool struck_ = false;
  Write late_;
};

}  // namespace mdsio::test
