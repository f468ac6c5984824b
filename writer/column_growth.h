// Decides how the columns of a writer with `evolve` grow to take a sample. Immutable.
#pragma once

#include <span>
#include <string>

#include <mdsio/value.h>

namespace mdsio {

/// False for a null or a number that a column of `encoding` would change or refuse, and that a
/// wider one may hold. Any other value is left for the encoder to judge.
bool is_wide_enough(const Encoding& encoding, const Value& value);

/// The encoding of a new column for `value`.
std::string infer_encoding(const Value& value);

class ColumnGrowth {
 public:
  /// One value of a sample. `value` matters only if it is null or a number.
  struct Item {
    std::string name;
    Value value;
    std::string encoding;  ///< What a new column would be.
  };

  /// `known` are the dataset's columns, and `first` those that the writer begins with.
  ColumnGrowth(Columns known, const Schema& first);

  /// `schema`, with the new and wider columns that `sample` needs. Throws InvalidValue.
  Schema widened(const Schema& schema, std::span<const Item> sample) const;

  /// Whether the encoding of `column` comes from growth, rather than from the user or the dataset.
  bool has_grown(const Column& column) const;
  /// `value` for `column`. If that has grown into `json`, the caller's text is not JSON yet, so
  /// text and arrays are converted, in `scratch`. Throws InvalidValue.
  Value adapt(const Column& column, const Value& value, std::string& scratch) const;

 private:
  Columns given_;
};

}  // namespace mdsio
