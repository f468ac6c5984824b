#include "format/layout.h"

#include <mdsio/error.h>

#include "base/json_text.h"
#include "base/text.h"

namespace mdsio {
namespace {

void check_count(std::uint32_t count, std::uint64_t expected) {
  if (count != expected) {
    throw CorruptData(cat("it has ", count, " samples, but the index says ", expected));
  }
}

}  // namespace

std::string config_json(const ShardConfig& config) {
  std::string out = R"({"column_encodings": )";
  append_json_list(out, config.schema,
                   [&](const Column& column) { append_json_string(out, column.encoding.name); });
  out += R"(, "column_names": )";
  append_json_list(out, config.schema,
                   [&](const Column& column) { append_json_string(out, column.name); });
  out += R"(, "column_sizes": )";
  append_json_list(out, config.schema, [&](const Column& column) {
    out += column.encoding.size ? cat(*column.encoding.size) : "null";
  });
  out += R"(, "compression": )";
  if (config.compression.empty()) {
    out += "null";
  } else {
    append_json_string(out, config.compression);
  }
  out += R"(, "format": "mds", "hashes": )";
  append_json_list(out, config.hashes,
                   [&](const std::string& name) { append_json_string(out, name); });
  return cat(out, R"(, "size_limit": )", config.size_limit ? cat(*config.size_limit) : "null",
             R"(, "version": 2})");
}

std::string shard_header(Bytes config, std::span<const std::uint32_t> ends) {
  const std::uint64_t table = offset_position(ends.size() + 1);
  const auto first = static_cast<std::uint32_t>(table + config.size());
  std::string header(first, '\0');
  put(header.data(), static_cast<std::uint32_t>(ends.size()));
  put(&header[offset_position(0)], first);
  for (std::size_t i = 0; i < ends.size(); ++i)
    put(&header[offset_position(i + 1)], first + ends[i]);
  config.copy(&header[table], config.size());
  return header;
}

void check_extent(std::uint64_t i, std::uint32_t begin, std::uint32_t end, std::uint64_t samples,
                  std::uint64_t bytes) {
  if (begin < offset_position(samples + 1) || begin > end || end > bytes) {
    throw CorruptData(cat("sample ", i, " claims bytes ", begin, " to ", end, " of ", bytes));
  }
}

ShardView::ShardView(Bytes shard, std::uint64_t samples) : data_(shard.data()), samples_(samples) {
  if (shard.size() >= 4) check_count(load<std::uint32_t>(data_), samples);
  if (shard.size() < 4 || shard.size() < offset_position(samples + 1)) {
    throw CorruptData("it ends within its offsets");
  }
  const auto offset = [&](std::uint64_t i) {
    return load<std::uint32_t>(data_ + offset_position(i));
  };
  bool rising = true;
  for (std::uint64_t i = 0; i < samples; ++i) rising &= offset(i) <= offset(i + 1);
  if (rising && offset(0) >= offset_position(samples + 1) && offset(samples) == shard.size())
    return;
  for (std::uint64_t i = 0; i < samples; ++i) {
    check_extent(i, offset(i), offset(i + 1), samples, shard.size());
  }
  throw CorruptData(cat("its last sample ends at byte ", offset(samples), " of ", shard.size()));
}

ShardScanner::ShardScanner(std::optional<std::uint64_t> samples, ByteSink on_sample)
    : samples_(samples), on_sample_(std::move(on_sample)) {}

void ShardScanner::write(Bytes bytes) {
  while (part_ != Part::kEnd) {
    const Bytes more = bytes.substr(0, need_ - partial_.size());
    bytes.remove_prefix(more.size());
    if (more.size() == need_) {
      take(more);
      continue;
    }
    partial_.append(more);
    // Check the first offset early, so that a corrupt count fails before gigabytes are buffered.
    if (part_ == Part::kOffsets && partial_.size() >= 4) {
      const auto first = load<std::uint32_t>(partial_.data());
      check_extent(0, first, first, *samples_, kMaxShardBytes);
    }
    if (partial_.size() < need_) return;
    take(partial_.view());
    partial_.resize(0);
  }
  if (!bytes.empty()) throw CorruptData("bytes follow its last sample");
}

void ShardScanner::take(Bytes part) {
  switch (part_) {
    case Part::kCount: {
      const auto count = load<std::uint32_t>(part.data());
      check_count(count, samples_.value_or(count));
      samples_ = count;
      need_ = 4 * (*samples_ + 1);
      part_ = Part::kOffsets;
      return;
    }
    case Part::kOffsets:
      offsets_ = part;
      check_extent(0, offset(0), offset(0), *samples_, kMaxShardBytes);
      need_ = offset(0) - offset_position(*samples_ + 1);
      part_ = Part::kConfig;
      return;
    case Part::kConfig:
      config_ = part;
      break;
    default:
      on_sample_(part);
      ++next_;
  }
  part_ = next_ == *samples_ ? Part::kEnd : Part::kSamples;
  if (part_ == Part::kEnd) return;
  check_extent(next_, offset(next_), offset(next_ + 1), *samples_, offset(*samples_));
  need_ = offset(next_ + 1) - offset(next_);
}

void ShardScanner::finish() const {
  if (part_ == Part::kSamples) throw CorruptData(cat("it ends within sample ", next_));
  if (part_ != Part::kEnd) throw CorruptData("it ends within its header");
}

}  // namespace mdsio
