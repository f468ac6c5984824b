// Copies the parts of documents into packed rows. Immutable and thread-safe.
#pragma once

#include <mdsio/batch.h>

#include "reader/epoch/resolved_samples.h"
#include "reader/pack/row_plans.h"

namespace mdsio {

/// Must be owned by a shared_ptr.
class RowPacker : public std::enable_shared_from_this<RowPacker> {
 public:
  /// `schemas` are those of all documents. Throws InvalidArgument if the columns' values, the
  /// separator and the padding have no type in common.
  RowPacker(Pack pack, std::span<const Schema* const> schemas);

  /// About the memory that the rows take while they are written.
  std::uint64_t bytes(const RowPlans& plans) const;

  // `documents` has a sample for each segment. These throw InvalidArgument and CorruptData that
  // name the sample. A row has the number and the stream of its first document.

  std::vector<Batch> batches(const ResolvedSamples& documents, const RowPlans& plans,
                             BufferPool& buffers) const;

  struct Samples {
    std::vector<ResolvedSample> rows;
    std::vector<SampleOwner> streams;
  };
  std::shared_ptr<const Samples> samples(const ResolvedSamples& documents, const RowPlans& plans,
                                         BufferPool& buffers) const;

 private:
  /// A column of the rows.
  struct Output {
    std::string name;
    DType dtype = DType::kInt32;
    std::string separator{}, padding{};  // One value each. No separator repeats the last value.
    std::size_t offset = 0;              // In a row that is a sample.
  };
  class Filler;

  Pack pack_;
  std::vector<Output> outputs_;  // The packed columns, and then the positions and the segments.
  Schema schema_;
  std::size_t row_bytes_ = 0;
  std::vector<std::int32_t> positions_;
};

}  // namespace mdsio
