// One stream at one version of its data. Immutable; copies share the shard list.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <mdsio/dataset_options.h>

#include "index/coverage.h"
#include "reader/epoch/stream_version.h"
#include "reader/pack/packed_stream.h"
#include "reader/sample_reader.h"
#include "reader/shard/open_view.h"

namespace mdsio {

class OpenStream {
 public:
  /// Reads the index. If the remote cannot be reached and `local` has a whole copy of the dataset,
  /// it warns and reads that. Throws InvalidArgument, StoreError and CorruptData.
  /// `columns` are those that will be read, or empty for all.
  OpenStream(Stream stream, std::vector<std::string> columns);
  /// The same with the columns of `options`. With its pack, this also counts the rows.
  OpenStream(Stream stream, std::shared_ptr<const DatasetOptions> options);

  /// At the newest revision, unless the stream names one.
  OpenStream refreshed() const;
  /// At `version`, which may take another read of the index. Nothing if there is no such version.
  std::optional<OpenStream> at(const StreamVersion& version) const;

  const Stream& settings() const { return *settings_; }
  std::string url() const { return source_.store->url(); }
  const StreamVersion& version() const { return version_; }
  std::uint64_t revision() const { return revision_; }
  /// How far its view and its added columns reached when the index was read.
  const Coverage& coverage() const { return coverage_; }
  /// Null unless the stream is a view.
  const std::shared_ptr<const OpenView>& view() const { return view_; }
  /// Whether samples have been appended, or merged in, since the lineage began.
  bool has_grown() const { return has_grown_; }
  /// Its shard list can hold samples that were appended after version().
  const StreamShards& source() const { return source_; }

  /// The samples of the stream: those of the version, or of its `indices` or its view.
  std::uint64_t size() const {
    if (view_) return view_->size();
    return settings_->indices ? settings_->indices->size() : version_.samples;
  }
  /// What an order deals out: the samples, or with packing the rows.
  std::uint64_t items() const { return packed_ ? rows_ : size(); }
  /// In all rows, without padding. Without packing, each sample counts as one.
  std::uint64_t tokens() const { return packed_ ? tokens_ : size(); }
  /// Null without packing. It can hold documents that were appended after version().
  const std::shared_ptr<const PackedStream>& packed() const { return packed_; }
  /// A hash of `indices`, or an empty string.
  const std::string& subset() const { return subset_; }
  /// For each shard, how many of the version's stored samples it holds.
  std::vector<std::uint32_t> shard_sizes() const;
  /// The uncompressed bytes that are read for them, as the order sees it. An append replaces the
  /// last shard by a larger one, so its size is an estimate from the others, and the same in every
  /// revision.
  std::vector<std::uint64_t> shard_bytes() const;
  /// The same without what a view leaves out, if each of its samples costs a run of `unit` bytes.
  std::vector<std::uint64_t> kept_bytes(std::uint64_t unit) const;
  /// About how much a pass reads, if each sample of `indices` or of a view costs such a run.
  std::uint64_t bytes(std::uint64_t unit) const;
  /// Whether shards must be fetched whole. The first call looks at a few of them in the store.
  bool is_read_whole() const;
  /// Where the stream's sample `index` is. The shard is counted within the stream. For a view, this
  /// waits for the shard's bitmap.
  SampleRef locate(std::uint64_t index) const;
  std::uint64_t stored_number(std::uint64_t index) const;

 private:
  /// Reads the index and moves to `version`, or else to the stream's revision. False if it cannot.
  bool load(const std::optional<StreamVersion>& version);
  bool load(IndexSnapshot snapshot, const std::optional<StreamVersion>& version);
  /// The groups to read from `index` at `version`. Nothing if it lacks one, or the view.
  std::optional<std::vector<ColumnGroup>> groups_at(const Index& index,
                                                    const StreamVersion& version) const;
  void take_shards(Index index, std::span<const ColumnGroup> groups);
  std::uint64_t measure_scale() const;
  /// With `anew`, the shards have changed; else only the version has.
  void count_rows(bool anew);
  /// Moves to the dataset in the cache folder. Throws unless all of its shards are there.
  void load_local_copy();
  /// For an evolved dataset: finds the columns that it had at version().
  void find_columns();
  void check_indices() const;
  bool probe() const;

  std::shared_ptr<const Stream> settings_;
  std::vector<std::string> columns_;
  std::shared_ptr<const DatasetOptions> options_;  // May be null.
  std::shared_ptr<const PackedStream> packed_;
  std::uint64_t rows_ = 0, tokens_ = 0;
  std::string subset_;
  std::shared_ptr<const OpenView> view_;
  Coverage coverage_;
  StreamShards source_;
  std::shared_ptr<const std::vector<std::uint64_t>>
      bounds_;  // Where each shard begins, in samples.
  std::shared_ptr<const std::vector<LogEntry>> log_;
  StreamVersion version_;
  std::uint64_t revision_ = 0;
  bool has_grown_ = false;
  bool is_local_copy_ = false;
  enum class Probed : char { kNotYet, kByPieces, kWhole };
  std::shared_ptr<std::atomic<Probed>> probed_;
};

}  // namespace mdsio
