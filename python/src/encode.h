// Python objects to Values. Needs the GIL.
#pragma once

#include <vector>

#include <mdsio/value.h>

#include "python/src/bindings.h"

namespace mdsio::python {

/// The function `name` of mdsio._encodings.
inline nb::object encodings_function(const char* name) {
  return nb::module_::import_("mdsio._encodings").attr(name);
}

/// Converts the values of one column. Numbers, text, bytes and arrays take no Python call; the
/// rest goes through mdsio._encodings.
class ValueConverter {
 public:
  /// Uses the class that the user has registered for the column's encoding, if there is one.
  explicit ValueConverter(const Column& column);
  /// `coder` is an instance of such a class, or null for the built-in encoding.
  ValueConverter(Column column, nb::object coder)
      : column_(std::move(column)), coder_(std::move(coder)) {}

  /// The result is valid until the next call. Throws InvalidValue.
  Value convert(nb::handle object);

 private:
  Value from_text(nb::handle text);
  Value from_integer(nb::handle integer);
  Value from_array(nb::handle object);
  Value from_list(nb::handle list);
  void add_numbers(nb::handle list, std::size_t depth);
  Value from_item(nb::handle item);
  Value from_bytes(nb::handle bytes);
  Value in_python(nb::handle object);
  [[noreturn]] void refuse(nb::handle object) const;

  Column column_;
  nb::object coder_;
  nb::object held_;      // What the last Value borrows from.
  std::string numbers_;  // The same, for a list.
  Shape shape_;
};

/// Converts samples, given as mappings, to rows of a schema.
class RowConverter {
 public:
  explicit RowConverter(const Schema& schema);

  /// The result is valid until the next call. Throws InvalidValue. The first key that is not a
  /// column gets a warning.
  std::span<const Value> convert(nb::handle sample);

 private:
  nb::object look_up(nb::handle sample, std::size_t column) const;
  void warn_of_extra_key(nb::handle sample);

  Schema schema_;
  std::vector<nb::object> keys_;
  std::vector<ValueConverter> converters_;
  std::vector<Value> values_;
  bool warned_ = false;
};

}  // namespace mdsio::python
