// The samples and columns that an export is to write.
#pragma once

#include <mdsio/error.h>
#include <mdsio/export.h>

#include "format/column_selection.h"
#include "reader/shard/dataset_scanner.h"

namespace mdsio {

/// Runs `work`, and puts `context()` before the message of an error about a value.
template <class Context, class Work>
void prefix_errors(Context context, Work work) {
  try {
    work();
  } catch (const CorruptData& error) {
    throw CorruptData(context() + ": " + error.what());
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(context() + ": " + error.what());
  }
}

class ExportSource {
 public:
  /// Reads the index. `options` must outlive this.
  ExportSource(const Location& dataset, const ExportOptions& options);

  Store& store() const { return *store_; }
  const std::vector<ShardEntry>& shards() const { return shards_; }
  std::uint64_t samples() const { return samples_; }
  const ExportOptions& options() const { return options_; }

  /// The columns to write, and where `shard` has them. Throws InvalidArgument.
  std::vector<SelectedColumn> columns_of(const ShardEntry& shard) const;
  /// Calls `take` for each sample of `group`, and adds the file and sample number to errors.
  void for_each(const SampleGroup& group, const ByteSink& take) const;
  /// Reports progress up to the end of `group`.
  void report(const SampleGroup& group) const;

 private:
  const ExportOptions& options_;
  std::shared_ptr<Store> store_;
  std::vector<ShardEntry> shards_;
  std::uint64_t samples_;
  std::shared_ptr<const EvolvedColumns> evolved_;
};

}  // namespace mdsio
