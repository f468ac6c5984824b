#include "store/remote/bucket_store.h"

#include <algorithm>

#include <mdsio/warning.h>

#include "base/executor.h"
#include "base/file.h"
#include "base/fork.h"
#include "base/random.h"
#include "base/text.h"
#include "base/wait.h"
#include "store/access.h"
#include "store/http/dates.h"

namespace mdsio::net {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;
constexpr std::uint64_t kMaxParts = 10'000;
constexpr std::uint64_t kMaxSinglePut = 5120 * kMiB;
// GCS and R2 take one write to a name in this time.
constexpr Milliseconds kWriteInterval{1'000};

}  // namespace

BucketPath BucketPath::parse(std::string_view scheme, std::string_view text) {
  BucketPath path{std::string(take_until(text, '/'))};
  // The message omits the name, because an invalid one may contain a password.
  if (path.bucket.empty() || percent_encode(path.bucket, "$") != path.bucket) {
    throw InvalidArgument(cat("the URL must look like ", scheme,
                              "://bucket/folder; "
                              "an endpoint and credentials go in storage_options"));
  }
  while (!text.empty()) {
    const std::string_view part = take_until(text, '/');
    if (part == "..") throw InvalidArgument(cat("the ", scheme, ":// URL holds \"..\""));
    if (!part.empty() && part != ".") path.prefix += cat(part, '/');
  }
  return path;
}

std::string BucketPath::text() const { return std::string(trim(cat(bucket, '/', prefix), "/")); }

Names bucket_settings(Names own) {
  own.insert(own.end(), {"endpoint_url", "part_size", "single_writer", "upload_threads"});
  return own;
}

BucketStore::BucketStore(std::string name, BucketPath path, Config settings, CredentialChain chain)
    : RemoteStore(std::move(name), std::move(settings), std::move(chain)),
      path_(std::move(path)),
      part_size_(config().number("part_size", 8 * kMiB, 5 * kMiB, 2048 * kMiB)),
      upload_threads_(config().number("upload_threads", 4, 1, 256)),
      single_writer_(is_single_writer({config().settings()})) {}

std::vector<ObjectInfo> BucketStore::list(std::string_view prefix) {
  const std::string wanted = cat(path_.prefix, prefix);
  std::vector<ObjectInfo> objects;
  std::string token;
  do {
    Page page = list_page(wanted, token);
    for (ObjectInfo& object : page.objects) {
      // Consoles and Hadoop mark a folder with an empty object.
      if (object.key.ends_with('/') || !object.key.starts_with(wanted)) continue;
      object.key.erase(0, path_.prefix.size());
      objects.push_back(std::move(object));
    }
    if (!page.next.empty() && page.next == token) fail(kList, "the server repeats a page");
    token = std::move(page.next);
  } while (!token.empty());
  std::ranges::sort(objects, {}, &ObjectInfo::key);
  return objects;
}

std::optional<Version> BucketStore::create(std::string_view key, const Payload& data) {
  check_key(key);
  const Condition condition{.absent = !emulate_conditions_};
  if (!condition.absent && stat(key)) return std::nullopt;
  return race(key, {.absent = true}, [&] {
    return data.size() > 2 * part_size_ ? put_large(key, data, condition)
                                        : put(key, data, condition);
  });
}

// Where the condition has no effect on an upload in parts, the data goes in one request.
std::optional<Version> BucketStore::put_large(std::string_view key, const Payload& data,
                                              const Condition& condition) {
  const auto probe = [this](const std::string& scratch) { return probe_parts(scratch); };
  if (!condition.absent || !custom_endpoint() || !has_unsure_parts() ||
      probe_once("parts", probe) == Support::kFull) {
    return put_in_parts(key, data, condition);
  }
  if (data.size() <= kMaxSinglePut) return put(key, data, condition);
  return stat(key) ? std::nullopt : put_in_parts(key, data, {});
}

std::optional<Version> BucketStore::replace(std::string_view key, Bytes data,
                                            const Version& expected) {
  check_key(key);
  if (expected.empty()) return std::nullopt;  // An empty If-Match would be no condition at all.
  const bool unconditional = emulate_conditions_;
  // MinIO accepts any If-Match for a missing object, which would bring a deleted dataset back.
  if ((unconditional || custom_endpoint()) && !holds(key, {.version = expected})) {
    return std::nullopt;
  }
  Condition condition;
  if (!unconditional) condition.version = bare_tags_ ? Version(trim(expected, "\"")) : expected;
  return race(key, {.version = expected}, [&] { return put(key, BytesPayload(data), condition); });
}

bool BucketStore::holds(std::string_view key, const Condition& condition) {
  const auto current = stat(key);
  return condition.absent ? !current : current && current->tag == trim(condition.version, "\"");
}

// A store that limits the writes to a name answers 429 before it looks at the condition, and does
// so for as long as other writers keep winning. It is an error only if nobody has won meanwhile.
std::optional<Version> BucketStore::race(std::string_view key, const Condition& condition,
                                         const std::function<std::optional<Version>()>& write) {
  for (bool has_waited = false;; has_waited = true) {
    try {
      return write();
    } catch (const Throttled&) {
      if (!holds(key, condition)) return std::nullopt;
      if (has_waited) throw;
    }
    sleep_interruptibly(kWriteInterval);
  }
}

void BucketStore::remove(std::string_view key) {
  check_key(key);
  const Action action{"remove", key};
  is_missing(action, send(action, [&] { return delete_request(key); }));
}

void BucketStore::check_writable(bool creating) {
  const auto endpoint = custom_endpoint();
  if (!endpoint) {
    const auto used = credential();
    if (!used->empty() || used->is_provisional || config().flag("anonymous")) return;
    throw AccessDenied(cat(url(), ": cannot write: no credentials were found: ", used->source));
  }
  const Support support =
      probe_once("conditions", [this](const std::string& key) { return probe_conditions(key); });
  bare_tags_ = support == Support::kBareTagsOnly;
  if (support != Support::kNone) return;
  if (!creating && !single_writer_) {
    fail({"write", {}},
         cat(endpoint->origin(),
             " does not honour conditional writes, so two writers at once could "
             "lose each other's samples. If only one writes at a time, set single_writer=true in "
             "storage_options or MDSIO_SINGLE_WRITER=true"));
  }
  emulate_conditions_ = true;
}

BucketStore::Support BucketStore::probe_once(
    std::string_view question, const std::function<Support(const std::string& key)>& probe) {
  static auto* const answers = new std::map<std::string, Support>;
  const std::string place = cat(custom_endpoint()->text(), ' ', path_.bucket, ' ', question);
  if (const auto lock = lock_against_fork(); answers->contains(place)) return answers->at(place);
  const std::string key = cat('.', random_token(16), kTemporarySuffix);
  Support support = Support::kNone;
  try {
    support = probe(key);
  } catch (...) {
    clean_up([&] { return delete_request(key); });
    throw;
  }
  try {
    remove(key);
  } catch (const AccessDenied&) {
    warn(cat(url(key), ": this scratch object stays, because the credentials may not delete"));
  }
  const auto lock = lock_against_fork();
  return (*answers)[place] = support;
}

// A lost reply makes a successful write look refused, so the stored content decides.
Version BucketStore::version_holding(const std::string& key, Bytes content) {
  const auto object = get(key, kMiB);
  return object && object->data.view() == content ? object->version : Version();
}

// 1. Create the scratch object. A server may reject the condition outright.
// 2. Replace it at its version, which must succeed, if need be without the quotes of an ETag.
// 3. Create it again, and replace it at the old version. Both must fail.
BucketStore::Support BucketStore::probe_conditions(const std::string& key) {
  const auto write = [&](Bytes content, const Condition& condition) {
    try {
      return put(key, BytesPayload(content), condition).has_value();
    } catch (const Unsupported&) {
      // This throws too unless it was the condition that the server does not support.
      return put(key, BytesPayload("rejected"), {}).has_value();
    }
  };
  write("1", {.absent = true});
  Version first = version_holding(key, "1");
  if (first.empty()) return Support::kNone;
  Support support = Support::kFull;
  if (!write("22", {.version = first}) && version_holding(key, "1") == first) {
    support = Support::kBareTagsOnly;
    first = Version(trim(first, "\""));
    write("22", {.version = first});
  }
  write("333", {.absent = true});
  write("4444", {.version = first});
  return version_holding(key, "22").empty() ? Support::kNone : support;
}

// An upload in parts must create the scratch object, and a second one must leave it alone.
BucketStore::Support BucketStore::probe_parts(const std::string& key) {
  try {
    for (const Bytes content : {"1", "22"})
      put_in_parts(key, BytesPayload(content), {.absent = true});
  } catch (const Unsupported&) {
    return Support::kNone;
  }
  return version_holding(key, "1").empty() ? Support::kNone : Support::kFull;
}

std::string BucketStore::object_name(std::string_view key) const {
  std::string name = path_.prefix;
  // An index may name "./shard", which on a disk is the same file as "shard".
  while (key.starts_with("./")) key.remove_prefix(2);
  return name.append(key);
}

Request BucketStore::upload(Url url, const Payload& data) {
  Request request{.method = "PUT",
                  .url = std::move(url),
                  .headers = {{"content-type", "application/octet-stream"}},
                  .payload = &data};
  // A refusal then arrives before the body is sent, and is not lost in a connection reset.
  if (data.size() > kMiB) request.headers["expect"] = "100-continue";
  return request;
}

void BucketStore::add_etag_condition(Request& request, const Condition& condition) {
  if (condition.absent) request.headers["if-none-match"] = "*";
  if (!condition.version.empty()) request.headers["if-match"] = condition.version;
}

std::vector<std::string> BucketStore::send_parts(
    const Payload& data, const std::function<std::string(std::size_t, Range)>& send_part) const {
  const std::uint64_t size = std::max(part_size_, (data.size() + kMaxParts - 1) / kMaxParts);
  std::vector<std::string> results((data.size() + size - 1) / size);
  parallel_for(results.size(), upload_threads_,
               [&](std::size_t i) { results[i] = send_part(i + 1, {i * size, size}); });
  return results;
}

std::optional<Version> BucketStore::explain_lost_upload(std::string_view key,
                                                        const Response& response) {
  if (!stat(key)) fail({"write", key}, response);
  return std::nullopt;
}

Node BucketStore::get_listing(const std::function<Url()>& url, std::string_view required) {
  Node document = parse_document(require(kList, [&] { return Request{.url = url()}; }).body);
  if (!document[required]) fail(kList, "the reply is no listing; check the endpoint");
  return document;
}

BucketStore::Page BucketStore::list_xml(const std::function<Url()>& bucket,
                                        const std::string& prefix, const std::string& token) {
  // XML cannot carry every character of a name, so names come encoded.
  Pairs query = {{"list-type", "2"}, {"encoding-type", "url"}, {"prefix", prefix}};
  if (!token.empty()) query.emplace_back("continuation-token", token);
  const Node document = get_listing([&] { return bucket().with(query); }, "ListBucketResult");
  const Node& result = document["ListBucketResult"];
  Page page;
  const bool encoded = result["EncodingType"].text == "url";
  for (const Node& entry : result.children) {
    if (entry.name != "Contents") continue;
    std::string name = entry["Key"].text;
    if (encoded) std::ranges::replace(name, '+', ' ');
    const Node& tag = entry["Generation"] ? entry["Generation"] : entry["ETag"];
    page.objects.push_back({.key = encoded ? percent_decode(name) : name,
                            .size = parse_unsigned(entry["Size"].text).value_or(0),
                            .tag = std::string(trim(tag.text, "\"")),
                            .modified = parse_time(entry["LastModified"].text).value_or(now())});
  }
  if (result["IsTruncated"].text == "true") {
    page.next = result["NextContinuationToken"].text;
    if (page.next.empty()) fail(kList, "the listing is cut short, with no way to go on");
  }
  return page;
}

}  // namespace mdsio::net
