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

struct Coding {
  std::string_view name;
  Codec::Kind kind;  ///< kNone for one that we cannot decode.
};
// Other values, such as "aws-chunked" or a character set, are left on objects that are not encoded.
constexpr Coding kCodings[] = {{"gzip", Codec::Kind::kGzip},    {"x-gzip", Codec::Kind::kGzip},
                               {"br", Codec::Kind::kBrotli},    {"zstd", Codec::Kind::kZstd},
                               {"deflate", Codec::Kind::kNone}, {"compress", Codec::Kind::kNone}};

std::optional<Codec::Kind> codec_of(std::string_view header) {
  std::optional<Codec::Kind> kind;
  while (!header.empty()) {
    const std::string name = lower(trim(take_until(header, ',')));
    const Coding* coding = std::ranges::find(kCodings, name, &Coding::name);
    if (coding != std::end(kCodings)) kind = kind ? Codec::Kind::kNone : coding->kind;
  }
  return kind;
}

}  // namespace

bool needs_decoding(std::string_view coding, std::string_view name) {
  const auto kind = codec_of(coding);
  return kind && (kind == Codec::Kind::kNone || !name.ends_with(cat('.', Codec{*kind}.suffix())));
}

bool is_stored_encoded(const Response& response, std::string_view name) {
  return needs_decoding(response.header("content-encoding"), name) ||
         needs_decoding(response.header("x-goog-stored-content-encoding"), name);
}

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
  if (asking_ != Asking::kRange) return;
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
  const std::string coding = head.header("content-encoding");
  const bool encoded = needs_decoding(coding, name_);
  decoder_.reset();
  skips_reply_ = encoded ? head.status == 206 : asking_ == Asking::kEncoding;
  if (encoded && head.status == 206 && asking_ == Asking::kWhole) {
    throw StoreError(cat(name_, ": cannot read: the server sends only a part of an encoded file"));
  }
  if (encoded) asking_ = Asking::kWhole;
  if (skips_reply_) return;
  if (encoded) start_decoding(coding);

  const auto start = start_of(head);
  const auto size = encoded ? std::nullopt : size_of(head);
  if (resumes()) {
    if ((!delivered_hash_ && version_of(head) != version_) || (size && size_ && size != size_))
      changed();
  } else {
    version_ = version_of(head);
    info_ = info_of(head);
    size_ = size;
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

void Download::start_decoding(const std::string& coding) {
  const Codec::Kind kind = *codec_of(coding);
  if (kind == Codec::Kind::kNone) {
    throw StoreError(cat(name_, ": cannot read: its Content-Encoding ", quote(coding),
                         " is not supported. Store the file without one"));
  }
  wants_more_ = true;
  decoder_ = make_decompressor(kind, kMaxOffset, [this](Bytes bytes) {
    in_sink_ = true;
    wants_more_ = wants_more_ && take_decoded(bytes);
    in_sink_ = false;
  });
}

void Download::decode(const std::function<void()>& step) {
  try {
    step();
  } catch (const CorruptData& error) {
    if (in_sink_) throw;
    throw CorruptData(cat(name_, ": it comes with a Content-Encoding, but ", error.what()));
  }
}

bool Download::take(Bytes bytes) {
  if (skips_reply_) return false;
  if (!decoder_) return take_decoded(bytes);
  decode([&] { decoder_->write(bytes); });
  return wants_more_;
}

bool Download::take_decoded(Bytes bytes) {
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
  if (response.ok() && skips_reply_) return asking_ == Asking::kEncoding;
  if (response.ok() && decoder_ && wants_more_) decode([&] { decoder_->finish(); });
  const std::uint64_t next = first_ + delivered_;
  const bool complete = next >= std::min(end_, size_.value_or(kMaxOffset));
  if (response.status == 416) {  // The range starts at or past the end.
    if (resumes() && size_ && !complete) changed();
    if (resumes() || range_.offset == 0 || asking_ != Asking::kRange) return true;
    asking_ = Asking::kEncoding;
    return false;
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
