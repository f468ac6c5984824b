// The groups of added columns that one reader needs, and how their samples join the dataset's own.
// A sample is read in parts: one from its own shard, unless none of those columns is wanted, and
// one from each group. Immutable.
#pragma once

#include <span>
#include <unordered_map>

#include <mdsio/index.h>

#include "format/column_selection.h"

namespace mdsio {

class AddedColumns {
 public:
  struct Group {
    std::string id;
    std::shared_ptr<const std::vector<ShardEntry>> shards;
  };

  /// Reads the lists of `groups`. `own` are the dataset's shards, and `columns` the ones that the
  /// reader wants, or empty for all. Returns null if there is no group.
  static std::shared_ptr<const AddedColumns> load(Store& store, std::span<const ColumnGroup> groups,
                                                  std::span<const ShardEntry> own,
                                                  std::span<const std::string> columns);

  const std::vector<Group>& groups() const { return groups_; }
  bool reads_own() const { return reads_own_; }
  std::size_t parts() const { return groups_.size() + (reads_own_ ? 1 : 0); }
  /// The uncompressed bytes that the groups have for a sample, on average.
  double bytes_per_sample() const { return bytes_per_sample_; }

  /// Has the columns of the joined samples of a shard in `own`.
  const std::shared_ptr<const ShardConfig>& config_of(const ShardEntry& shard) const {
    return joined_.at(shard.config.get());
  }
  /// The same for the columns of an evolved dataset.
  std::shared_ptr<const EvolvedColumns> extend(std::shared_ptr<const EvolvedColumns> own) const;

 private:
  Schema extend(const Schema& own) const;

  std::vector<Group> groups_;
  std::vector<Column> columns_;
  bool reads_own_ = true;
  double bytes_per_sample_ = 0;
  std::unordered_map<const ShardConfig*, std::shared_ptr<const ShardConfig>> joined_;
};

/// The columns that the samples of `shard` have for a reader of `added`, which may be null.
inline const Schema& joined_schema(const AddedColumns* added, const ShardEntry& shard) {
  return (added != nullptr ? added->config_of(shard) : shard.config)->schema;
}

struct SamplePart {
  const Schema* schema = nullptr;
  Bytes bytes;
};
/// Writes the joined sample, which is as long as its parts together, and returns its end. It has
/// the lengths of all parts, and then their values. Throws CorruptData.
char* join_sample(std::span<const SamplePart> parts, char* out);

}  // namespace mdsio
