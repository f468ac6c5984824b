// A Store is a folder of files, on a disk or in a bucket. All of a dataset's I/O passes through it.
// A Store is thread-safe, and stays usable in the child of a fork.
//
// Keys are relative paths with "/". A lost race is an ordinary result. A failure that remains after
// the backend's own retries throws a StoreError that names the object.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <mdsio/buffer.h>
#include <mdsio/error.h>

namespace mdsio {

using Time = std::chrono::sys_time<std::chrono::milliseconds>;

/// Identifies one state of an object, for replace(). Opaque.
using Version = std::string;

/// create() need not compute the version of a larger object, because shards are never replaced.
inline constexpr std::uint64_t kMaxVersionedCreate = 1 << 20;

/// Bytes of an object; by default all.
struct Range {
  static constexpr std::uint64_t kToEnd = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t offset = 0;
  std::uint64_t length = kToEnd;
};

/// What Store::get() read.
struct Object {
  Buffer data;
  Version version;
  /// What stat() says of this state of the object. Empty and zero where the store cannot tell.
  std::string tag{};
  Time modified{};
};

/// What Store::stat() and Store::list() say of an object.
struct ObjectInfo {
  std::string key;
  std::uint64_t size = 0;
  std::string tag;  ///< Changes when the object does. Empty where the store offers nothing.
  Time modified;    ///< By the store's clock.
};

/// Bytes to be stored, which may be read many times and by several threads at once.
class Payload {
 public:
  virtual ~Payload() = default;
  virtual std::uint64_t size() const = 0;
  /// Passes the part of `range` that exists to `sink`, in order.
  virtual void read(Range range, const ByteSink& sink) const = 0;
};

/// A Payload over borrowed bytes.
class BytesPayload final : public Payload {
 public:
  explicit BytesPayload(Bytes bytes) : bytes_(bytes) {}
  std::uint64_t size() const override { return bytes_.size(); }
  void read(Range range, const ByteSink& sink) const override {
    if (range.offset < bytes_.size()) sink(bytes_.substr(range.offset, range.length));
  }

 private:
  Bytes bytes_;
};

/// Location::open() gives the built-in ones. Derive from this for a store of your own.
class Store {
 public:
  /// Receives the bytes at `offset` in the object.
  using ReadSink = std::function<void(std::uint64_t offset, Bytes bytes)>;

  virtual ~Store() = default;

  /// The path or URL of `key`, or of the folder, without secrets.
  virtual std::string url(std::string_view key = {}) const = 0;

  /// Reads a whole object, bypassing caches, with the version of those bytes. Returns nothing if it
  /// is missing. Throws CorruptData, without reading it, if it has more than `limit` bytes.
  virtual std::optional<Object> get(std::string_view key, std::uint64_t limit) = 0;

  /// Passes the part of `range` that exists to `sink`: in order, each byte once, on this thread.
  /// A server that ignores ranges passes the whole object instead. Throws NotFound if the object
  /// is missing, and whatever `sink` throws.
  virtual void read(std::string_view key, Range range, const ReadSink& sink) = 0;

  /// Nothing if the object is missing.
  virtual std::optional<ObjectInfo> stat(std::string_view key) = 0;

  /// Every object whose key starts with `prefix`, in subfolders too, sorted by key.
  virtual std::vector<ObjectInfo> list(std::string_view prefix = {}) = 0;

  /// Writes `key` atomically and durably, only if it does not exist.
  /// Returns its version, or nothing if it exists. After a lost reply, it may be this call that
  /// created it. Above kMaxVersionedCreate bytes the version may be empty, which replace() never
  /// matches.
  /// Throws StoreError; the write may then have happened or not.
  virtual std::optional<Version> create(std::string_view key, const Payload& data) = 0;

  /// Replaces `key` atomically and durably, only if it is still at `expected`.
  /// Results and errors are those of create().
  virtual std::optional<Version> replace(std::string_view key, Bytes data,
                                         const Version& expected) = 0;

  /// Removes `key`. A missing key is not an error.
  virtual void remove(std::string_view key) = 0;

  /// Makes `key` durable after a write that is visible but was not acknowledged. For disks only.
  virtual void sync(std::string_view /*key*/) {}

  /// Throws StoreError unless writes are possible and their conditions are honoured.
  /// Called before a writer begins. `creating` says that it will only make a new dataset, which
  /// is safe enough without conditions.
  virtual void check_writable(bool /*creating*/) {}

  /// After check_writable(): whether two writers that create one key at once may both succeed.
  virtual bool may_create_twice() { return false; }

  /// The file behind `key`, where the store is a local folder.
  virtual std::optional<std::filesystem::path> local_path(std::string_view /*key*/) const {
    return std::nullopt;
  }
};

using Settings = std::map<std::string, std::string>;

/// How to reach one dataset's store. docs/object-stores.md lists the settings.
struct StorageOptions {
  /// Endpoint, credentials and time-outs. They take precedence over the environment.
  Settings settings;
  /// Supplies credentials from a source that mdsio does not support, as settings. Called from any
  /// thread, at first use and again before they expire.
  std::function<Settings()> credentials;
};

/// Where a dataset is: a path, a URL, or a Store of your own.
class Location {
 public:
  Location() = default;
  Location(std::string url) : url_(std::move(url)) {}
  Location(const char* url) : url_(url) {}
  Location(const std::filesystem::path& path) : url_(path.string()) {}
  template <std::derived_from<Store> S>
  Location(std::shared_ptr<S> store) : url_(store->url()), store_(std::move(store)) {}

  bool empty() const { return url_.empty() && !store_; }
  /// As given, so it may hold a secret. For messages use Store::url().
  const std::string& url() const { return url_; }

  /// The folder above. Nothing at the top, and for a Store of your own that is not a local folder.
  std::optional<Location> parent() const;

  /// Does no I/O. Throws InvalidArgument for an unknown scheme or setting.
  std::shared_ptr<Store> open(const StorageOptions& options = {}) const;

 private:
  std::string url_;
  std::shared_ptr<Store> store_;
};

}  // namespace mdsio
