// Encodes values as the bytes of a sample.
#pragma once

#include <span>
#include <string>
#include <vector>

#include <mdsio/value.h>

namespace mdsio {

/// Encodes samples of one schema. Not thread-safe.
class SampleEncoder {
 public:
  explicit SampleEncoder(Schema schema);

  /// Encodes one value for each column, in the schema's order. The sample is the concatenation of
  /// the returned parts, which borrow from `values` and are valid until the next call. Throws
  /// InvalidValue.
  std::span<const Bytes> encode(std::span<const Value> values);

 private:
  Schema schema_;
  std::string head_;
  std::vector<std::string> scratch_;  // One for each column.
  std::vector<Bytes> parts_;
};

/// Appends what comes before the values of an array: the dtype and shape that `encoding` leaves
/// open.
void append_array_head(std::string& out, const Encoding& encoding, DType dtype,
                       std::span<const std::uint64_t> shape);

/// A value as an error message shows it.
std::string describe_value(const Value& value);
/// Throws InvalidValue: `column "a" is int, but the value is <what>`.
[[noreturn]] void refuse_value(const Column& column, std::string_view what);

}  // namespace mdsio
