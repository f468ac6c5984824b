#include "store/remote/download.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "store/http/dates.h"

namespace mdsio::net {
namespace {

// No file is this long, and servers refuse numbers that do not fit a signed 64-bit integer.
constexpr std::uint64_t kMaxOffset = std::uint64_t{1} << 52;

std::uint64_t end_of(Range range) {
  return std::min(kMaxOffset,
                  std::min(range.offset, kMaxOffset) + std::min(range.length, kMaxOffset));
}

// Content-Range: bytes 100-199/5000
std::optional<std::uint64_t> start_of(const Response& response) {
  if (response.status != 206) return 0;
  const std::string value = response.header("content-range");
  std::string_view rest = value;
  take_until(rest, ' ');
  return parse_unsigned(take_until(rest, '-'));
}

}  // namespace

Version version_of(const Response& response) {
  const std::string generation = response.header("x-goog-generation");
  return generation.empty() ? response.header("etag") : generation;
}

std::optional<std::uint64_t> size_of(const Response& response) {
  if (response.status == 200) return parse_unsigned(response.header("content-length"));
  const std::string range = response.header("content-range");
  return parse_unsigned(range.substr(range.find('/') + 1));
}

ObjectInfo info_of(const Response& response) {
  const std::string modified = response.header("last-modified");
  const Version version = version_of(response);
  return {.size = size_of(response).value_or(0),
          .tag = version.empty() ? modified : std::string(trim(version, "\"")),
          .modified = parse_time(modified).value_or(Time())};
}

Download::Download(std::string name, Range range, const Store::ReadSink& sink,
                   std::function<void(std::uint64_t)> on_size)
    : name_(std::move(name)),
      range_(range),
      sink_(sink),
      on_size_(std::move(on_size)),
      first_(std::min(range.offset, kMaxOffset - 1)),
      end_(end_of(range)) {}

void Download::set_range(Request& request) const {
  std::uint64_t from = std::min(range_.offset, kMaxOffset - 1);
  std::uint64_t end = end_of(range_);
  if (resumes()) {
    end = end_;
    from = delivered_hash_ ? first_ : std::min(first_ + delivered_, end - 1);
  }
  if (from == 0 && end == kMaxOffset) return;
  request.headers["range"] = cat("bytes=", from, '-', end == kMaxOffset ? "" : cat(end - 1));
}

void Download::begin(const Response& head) {
  const auto start = start_of(head);
  if (resumes()) {
    const auto size = size_of(head);
    if ((!delivered_hash_ && version_of(head) != version_) || (size && size_ && size != size_))
      changed();
  } else {
    version_ = version_of(head);
    info_ = info_of(head);
    size_ = size_of(head);
    if (size_ && on_size_) on_size_(*size_);
    const bool whole = head.status != 206;
    first_ = whole ? 0 : range_.offset;
    end_ = whole ? kMaxOffset : end_of(range_);
    const bool trusted = !version_.empty() && !version_.starts_with("W/");
    delivered_hash_ = trusted ? nullptr : Hasher::create("xxh3_128");
  }
  if (!start || *start > first_ + (delivered_hash_ ? 0 : delivered_)) {
    throw StoreError(cat(name_, ": cannot read: the server sent another range than was asked for"));
  }
  at_ = *start;
  repeated_hash_ = delivered_hash_ && resumes() ? Hasher::create("xxh3_128") : nullptr;
}

bool Download::take(Bytes bytes) {
  const auto take_up_to = [&](std::uint64_t offset) {
    const Bytes front = bytes.substr(0, offset > at_ ? offset - at_ : 0);
    bytes.remove_prefix(front.size());
    at_ += front.size();
    return front;
  };
  take_up_to(first_);
  const Bytes repeated = take_up_to(first_ + delivered_);
  if (repeated_hash_) {
    repeated_hash_->update(repeated);
    if (at_ < first_ + delivered_) return true;
    if (std::exchange(repeated_hash_, nullptr)->hex() != delivered_hash_->hex()) changed();
  }
  if (const Bytes fresh = take_up_to(end_); !fresh.empty()) {
    if (delivered_hash_) delivered_hash_->update(fresh);
    sink_(first_ + delivered_, fresh);
    delivered_ += fresh.size();
  }
  return bytes.empty();
}

bool Download::finish(const Response& response) {
  const std::uint64_t next = first_ + delivered_;
  const bool complete = next >= std::min(end_, size_.value_or(kMaxOffset));
  if (response.status == 416) {  // The range starts at or past the end.
    if (resumes() && size_ && !complete) changed();
    return true;
  }
  if (repeated_hash_) changed();
  if (complete || (response.status != 206 && !size_)) return true;
  // A server may send less than was asked for, but it must send something.
  if (std::exchange(delivered_earlier_, delivered_) == delivered_) {
    throw StoreError(cat(name_, ": cannot read: the server sends nothing from byte ", next));
  }
  return false;
}

void Download::changed() const {
  throw ObjectChanged(cat(name_, ": the object changed while it was being read"));
}

}  // namespace mdsio::net
