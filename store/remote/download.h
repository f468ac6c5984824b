// One range of one object, put together from however many replies it takes. Not thread-safe.
#pragma once

#include "format/hash.h"
#include "store/http/message.h"

namespace mdsio::net {

/// The object was replaced between two of the replies.
class ObjectChanged : public StoreError {
 public:
  using StoreError::StoreError;
};

/// Which state of the object a reply shows. Empty if the server does not say.
Version version_of(const Response& response);
/// The size of the whole object, if the reply tells it.
std::optional<std::uint64_t> size_of(const Response& response);

class Download final : public Receiver {
 public:
  /// `name` is for messages. `on_size` learns the object's size before `sink` gets a byte.
  Download(std::string name, Range range, const Store::ReadSink& sink,
           std::function<void(std::uint64_t)> on_size = {});

  /// Makes `request` ask for what is still missing.
  void aim(Request& request) const;
  /// Takes note of a reply that has ended. False if more must be asked for.
  bool finish(const Response& response);
  const Version& version() const { return version_; }

  void begin(const Response& head) override;
  bool take(Bytes bytes) override;
  std::uint64_t progress() const override { return passed_; }

 private:
  [[noreturn]] void changed() const;
  bool resumes() const { return passed_ > 0; }

  std::string name_;
  Range range_;
  const Store::ReadSink& sink_;
  std::function<void(std::uint64_t)> on_size_;

  Version version_;
  std::optional<std::uint64_t> size_;
  std::uint64_t first_ = 0;   ///< The offset of the first byte for the sink.
  std::uint64_t end_ = 0;     ///< And the one past the last.
  std::uint64_t passed_ = 0;  ///< Bytes that the sink has had.
  std::uint64_t at_ = 0;      ///< The offset of the current reply's next byte.
  std::uint64_t passed_earlier_ = 0;

  /// Without a version to compare, the bytes already passed are fetched again and compared.
  std::unique_ptr<Hasher> passed_hash_;
  std::unique_ptr<Hasher> repeated_hash_;
};

}  // namespace mdsio::net
