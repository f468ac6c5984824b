// Stored samples to Python objects. Needs the GIL.
#pragma once

#include <string>
#include <vector>

#include <mdsio/sample.h>

#include "format/column_selection.h"
#include "python/src/bindings.h"

namespace mdsio::python {

/// One column's bytes as the object that Mosaic would give, with a copy of the data. Numbers, text,
/// bytes and arrays take no Python call. This unpickles: the caller must have allowed it.
/// A class that the user has registered for the encoding takes precedence.
/// Throws CorruptData that names the column.
nb::object decode_value(const Column& column, Bytes bytes);
/// The same with `coder`, an instance of such a class, or null for the built-in encoding.
nb::object decode_value(const Column& column, Bytes bytes, nb::handle coder);

/// Throws InvalidArgument if `column` holds pickles.
void refuse_unsafe(const Column& column);

/// Makes dicts of samples, whose schemas may differ.
class SampleDecoder {
 public:
  /// `columns` are the ones to decode; empty means all.
  SampleDecoder(std::vector<std::string> columns, bool allow_unsafe_types);
  SampleDecoder(SampleDecoder&&) = default;

  /// With `evolved`, the dict has those columns, and None for each that `schema` lacks. Both must
  /// outlive this decoder. Throws CorruptData; the caller adds which sample.
  nb::object decode(const Schema& schema, Bytes sample, const EvolvedColumns* evolved = nullptr);

 private:
  struct Keys {
    const Schema* schema;
    const EvolvedColumns* evolved;
    std::vector<std::pair<std::optional<std::size_t>, nb::object>> columns;  // Each with its key.
  };
  const Keys& keys_for(const Schema& schema, const EvolvedColumns* evolved);

  std::vector<std::string> columns_;
  bool allow_unsafe_types_;
  std::vector<std::unique_ptr<Keys>> keys_;
};

}  // namespace mdsio::python
