// Writes samples, given as mappings, to a writer that evolves. Needs the GIL.
#pragma once

#include <vector>

#include "python/src/encode.h"
#include "writer/dataset_writer.h"

namespace mdsio::python {

/// Converts samples to rows of one schema, and says when they need another.
class GrowingRows {
 public:
  GrowingRows(Schema schema, const ColumnGrowth& growth);

  /// Adds a sample to `writer`, whose columns are those of this object, and follows if they grow.
  /// Returns whether they did. Throws InvalidValue.
  bool write(DatasetWriter& writer, nb::handle sample);

 private:
  struct Slot {
    nb::object key;
    ValueConverter converter;
    bool has_grown;
  };

  bool grow_for(DatasetWriter& writer, const nb::dict& sample);
  bool convert(const nb::dict& sample);
  Value convert(std::size_t column, nb::handle object);
  std::vector<ColumnGrowth::Item> items_of(const nb::dict& sample) const;

  Schema schema_;
  std::vector<Slot> slots_;
  std::vector<Value> values_;
};

}  // namespace mdsio::python
