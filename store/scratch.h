// Payloads backed by an unnamed temporary file, for bytes that are waiting to be stored.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include <mdsio/store.h>

#include "base/file.h"

namespace mdsio {

/// One thread appends; any thread may read what it has appended.
class Scratch final : public Payload {
 public:
  explicit Scratch(const std::filesystem::path& folder = std::filesystem::temp_directory_path())
      : file_(File::scratch(folder)) {}

  /// Returns the range that the bytes occupy.
  Range append(Bytes bytes) {
    file_.write_at(end_, bytes);
    return {std::exchange(end_, end_ + bytes.size()), bytes.size()};
  }
  const File& file() const { return file_; }

  std::uint64_t size() const override { return file_.size(); }
  void read(Range range, const ByteSink& sink) const override {
    file_.read(range.offset, range.length, sink);
  }

 private:
  File file_;
  std::uint64_t end_ = 0;
};

/// The concatenation of ranges of another Payload.
class Extents final : public Payload {
 public:
  explicit Extents(const Payload& whole) : whole_(&whole) {}

  void add(Range extent) {
    if (!extents_.empty() && extents_.back().offset + extents_.back().length == extent.offset) {
      extents_.back().length += extent.length;
    } else {
      extents_.push_back(extent);
    }
    size_ += extent.length;
  }

  std::uint64_t size() const override { return size_; }
  void read(Range range, const ByteSink& sink) const override {
    for (const Range extent : extents_) {
      const std::uint64_t skipped = std::min(range.offset, extent.length);
      const std::uint64_t length = std::min(range.length, extent.length - skipped);
      if (length != 0) whole_->read({extent.offset + skipped, length}, sink);
      range.offset -= skipped;
      range.length -= length;
    }
  }

 private:
  const Payload* whole_;
  std::vector<Range> extents_;
  std::uint64_t size_ = 0;
};

}  // namespace mdsio
