// Downloads one range of one object, resuming across replies as needed. Not thread-safe.
#pragma once

#include "format/codec.h"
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

/// Whether `coding`, a Content-Encoding, must be undone to get the file `name`. It need not where
/// it only describes the file, as "gzip" does for "shard.mds.gz".
bool needs_decoding(std::string_view coding, std::string_view name);
/// Whether the sizes in a reply may be those of an encoded form of the file `name`.
bool is_stored_encoded(const Response& response, std::string_view name);

/// A compressed Content-Encoding can come unasked. Ranges then count the encoded bytes, so the
/// whole object is fetched and decoded, and `sink` gets it as from a server that ignores ranges.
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
  enum class Asking {
    kRange,
    kEncoding,  ///< The range was past the end, which may be that of an encoded form.
    kWhole,
  };

  void start_decoding(const std::string& coding);
  /// Calls `step` of the decoder, and names the object in its errors.
  void decode(const std::function<void()>& step);
  bool take_decoded(Bytes bytes);
  [[noreturn]] void changed() const;
  bool resumes() const { return delivered_ > 0; }

  std::string name_;
  Range range_;
  const Store::ReadSink& sink_;
  std::function<void(std::uint64_t)> on_size_;

  Asking asking_ = Asking::kRange;
  bool skips_reply_ = false;
  std::unique_ptr<Transcoder> decoder_;  ///< For the current reply.
  bool wants_more_ = true;
  bool in_sink_ = false;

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
