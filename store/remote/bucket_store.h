// The base class of the writable remote stores: paged listing, conditional writes, and a test of
// whether an endpoint honours the conditions.
#pragma once

#include "store/remote/remote_store.h"

namespace mdsio::net {

/// A folder in a bucket.
struct BucketPath {
  std::string bucket;
  std::string prefix;  ///< Empty, or ends in "/".

  /// From "bucket/folder". Throws InvalidArgument.
  static BucketPath parse(std::string_view scheme, std::string_view text);
  /// "bucket/folder"
  std::string text() const;
};

/// `own` and the settings that every BucketStore takes.
Names bucket_settings(Names own);

class BucketStore : public RemoteStore {
 public:
  std::vector<ObjectInfo> list(std::string_view prefix = {}) override;
  std::optional<Version> create(std::string_view key, const Payload& data) override;
  std::optional<Version> replace(std::string_view key, Bytes data,
                                 const Version& expected) override;
  void remove(std::string_view key) override;
  void check_writable(bool creating) override;
  bool may_create_twice() override { return emulate_conditions_ && !single_writer_; }

 protected:
  BucketStore(std::string name, BucketPath path, Config config, CredentialChain chain);

  struct Condition {
    bool absent = false;
    Version version;  ///< With neither, the write is unconditional.
  };
  struct Page {
    std::vector<ObjectInfo> objects;  ///< With their whole names.
    std::string next;                 ///< Empty on the last page.
  };

  virtual Url object_url(std::string_view key) = 0;
  Request locate(std::string_view key, bool /*fresh*/) override { return {.url = object_url(key)}; }
  virtual Page list_page(const std::string& prefix, const std::string& token) = 0;
  /// Writes in one request. Nothing if the condition fails.
  virtual std::optional<Version> put(std::string_view key, const Payload& data,
                                     const Condition& condition) = 0;
  /// The same for large data.
  virtual std::optional<Version> put_in_parts(std::string_view key, const Payload& data,
                                              const Condition& condition) = 0;
  /// The endpoint, if it is not the vendor's own and so might ignore conditions.
  virtual std::optional<Url> custom_endpoint() const = 0;

  /// Whether a server may honour conditions in put() but not in put_in_parts().
  virtual bool has_unsure_parts() const { return false; }

  const BucketPath& path() const { return path_; }
  std::string object_name(std::string_view key) const;
  std::uint64_t part_size() const { return part_size_; }

  /// A PUT of `data`.
  static Request upload(Url url, const Payload& data);
  static void add_etag_condition(Request& request, const Condition& condition);
  /// Cuts `data` into equal parts and calls `send_part(number, range)` for several at a time.
  /// Returns their results in order.
  std::vector<std::string> send_parts(
      const Payload& data, const std::function<std::string(std::size_t, Range)>& send_part) const;
  /// Handles an upload that the server no longer knows. Returns nothing if the object now exists,
  /// as after a lost reply or a lost race. Otherwise throws.
  std::optional<Version> explain_lost_upload(std::string_view key, const Response& response);
  /// The reply to a request for a listing. Throws unless it has the child `required`.
  Node get_listing(const std::function<Url()>& url, std::string_view required);
  /// A page in the form that S3 and Google's XML API share.
  Page list_xml(const std::function<Url()>& bucket, const std::string& prefix,
                const std::string& token);

 private:
  Request delete_request(std::string_view key) {
    return {.method = "DELETE", .url = object_url(key)};
  }
  /// What a custom endpoint does with conditions.
  enum class Support { kNone, kFull, kBareTagsOnly };

  /// What `probe` finds with a scratch object. A process asks each `question` once for a bucket.
  Support probe_once(std::string_view question,
                     const std::function<Support(const std::string& key)>& probe);
  /// The version of the scratch object if it holds `content`, or else "".
  Version version_holding(const std::string& key, Bytes content);
  Support probe_conditions(const std::string& key);
  Support probe_parts(const std::string& key);
  std::optional<Version> put_large(std::string_view key, const Payload& data,
                                   const Condition& condition);
  /// Calls `write`, and takes a lasting 429 for a lost race if `condition` no longer holds.
  std::optional<Version> race(std::string_view key, const Condition& condition,
                              const std::function<std::optional<Version>()>& write);
  bool holds(std::string_view key, const Condition& condition);

  BucketPath path_;
  std::uint64_t part_size_;
  std::size_t upload_threads_;
  bool single_writer_;
  /// Set if the server ignores conditions. They are then checked with stat() before the write.
  std::atomic<bool> emulate_conditions_ = false;
  /// Set if the server matches an ETag only without its quotes, as Ceph does.
  std::atomic<bool> bare_tags_ = false;
};

}  // namespace mdsio::net
