// Downloads one range of one object, resuming across replies as needed. Not thread-safe.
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
/// What a reply tells of the object, but for its key. The size is 0 if it is not told.
ObjectInfo info_of(const Response& response);

class Download final : public Receiver {
 public:
  /// `name` is for messages. `on_size` is called with the object's size before `sink` is.
  Download(std::string name, Range range, const Store::ReadSink& sink,
           std::function<void(std::uint64_t)> on_size = {});

  /// Sets the Range header of `request` to the bytes that are still missing.
  void set_range(Request& request) const;
  /// Call this after each reply. Returns false if another request is needed.
  bool finish(const Response& response);
  const Version& version() const { return version_; }
  /// The object that the bytes come from, as info_of() gives it.
  const ObjectInfo& info() const { return info_; }
  bool knows_size() const { return size_.has_value(); }

  void begin(const Response& head) override;
  bool take(Bytes bytes) override;
  std::uint64_t progress() const override { return delivered_; }

 private:
  [[noreturn]] void changed() const;
  bool resumes() const { return delivered_ > 0; }

  std::string name_;
  Range range_;
  const Store::ReadSink& sink_;
  std::function<void(std::uint64_t)> on_size_;

  Version version_;
  ObjectInfo info_;
  std::optional<std::uint64_t> size_;
  std::uint64_t first_ = 0;      ///< The offset of the first byte for the sink.
  std::uint64_t end_ = 0;        ///< And the one past the last.
  std::uint64_t delivered_ = 0;  ///< Bytes given to the sink so far.
  std::uint64_t at_ = 0;         ///< The offset of the current reply's next byte.
  std::uint64_t delivered_earlier_ = 0;

  /// If the server gives no version, a resume fetches the delivered bytes again and compares
  /// hashes.
  std::unique_ptr<Hasher> delivered_hash_;
  std::unique_ptr<Hasher> repeated_hash_;
};

}  // namespace mdsio::net
