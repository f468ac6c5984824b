// All of a dataset's streams, each at one version, with the reader for their shards. Samples and
// shards are numbered across the streams.
// Immutable and thread-safe.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "reader/epoch/open_stream.h"
#include "reader/sample_reader.h"

namespace mdsio {

class DatasetSnapshot {
 public:
  /// Shares the reader of `earlier`, if that has the same shards. Throws InvalidArgument.
  DatasetSnapshot(std::vector<OpenStream> streams, const DatasetOptions& options,
                  const DatasetSnapshot* earlier = nullptr);

  const std::vector<OpenStream>& streams() const { return streams_; }
  const std::shared_ptr<const SampleReader>& reader() const { return reader_; }
  std::uint64_t size() const { return sample_bounds_.back(); }
  std::uint32_t first_shard(std::size_t stream) const { return shard_bounds_[stream]; }
  std::uint64_t first_sample(std::size_t stream) const { return sample_bounds_[stream]; }

  /// These throw OutOfRange.
  SampleRef locate(std::uint64_t index) const;
  std::vector<SampleRef> locate(std::span<const std::uint64_t> indices) const;
  std::uint64_t stored_number(std::uint64_t index) const;
  /// The shard's URL and the sample's place in it, for messages.
  std::string describe(std::uint64_t index) const;

  /// The columns that sample `index` shows. Null unless its stream has evolved.
  const EvolvedColumns* evolved_columns_of(std::uint64_t index) const {
    return has_evolved_ ? stream_of(index).source().evolved.get() : nullptr;
  }

  /// The different schemas among the shards that have samples.
  std::vector<const Schema*> schemas() const;

 private:
  /// Fetches those of a list of samples together, rather than one by one.
  void load_bitmaps(std::span<const std::uint64_t> indices) const;
  const OpenStream& stream_of(std::uint64_t index) const;

  std::vector<OpenStream> streams_;
  std::vector<std::uint64_t> sample_bounds_{0};
  std::vector<std::uint32_t> shard_bounds_{0};
  std::shared_ptr<const SampleReader> reader_;
  bool has_evolved_ = false;  // Whether any stream has.
};

}  // namespace mdsio
