// The files that say which parts of a ColumnJob are done. docs/format.md describes them.
#pragma once

#include "maintain/columns/group_edit.h"

namespace mdsio {

struct PartReceipt {
  std::string lineage;
  std::uint64_t first = 0;  ///< The number of its first sample.
  /// Of an index that was read before its shards were written.
  std::uint64_t revision = 0, gc_revision = 0;
  std::vector<ShardEntry> shards;

  std::uint64_t end() const;
};

/// `job` is a hash of all that decides the values.
void store_receipt(Store& store, const std::string& job, const PartReceipt& receipt);

struct Receipts {
  /// Those that can still be committed, in order and without overlap.
  std::vector<PartReceipt> usable;
  std::vector<std::string> files;  ///< Of all the job's receipts.
};
Receipts load_receipts(Store& store, const Index& index, const std::string& job,
                       SampleRange within);

}  // namespace mdsio
