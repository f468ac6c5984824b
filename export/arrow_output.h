// Columns that are built here and handed to another library as an Arrow stream.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <mdsio/buffer.h>
#include <mdsio/schema.h>

#include "writer/arrow/abi.h"

namespace mdsio {

/// A type, and any values that were added. The add functions throw InvalidArgument past 2 GiB.
struct OutColumn {
  enum class Kind : std::uint8_t {
    kNull,
    kBool,
    kNumber,
    kText,
    kJsonText,
    kBinary,
    kList,
    kFixedList,
    kStruct,
  };

  /// Must not be called on a fixed list.
  void add_null();
  /// A text or binary value, a bool as one byte, or any count of numbers.
  void add(Bytes value);
  template <class T>
  void add_number(T number) {
    add({reinterpret_cast<const char*>(&number), sizeof number});
  }
  /// Ends a list or struct, whose items were added to the children.
  void end_row();

  std::string name;
  Kind kind = Kind::kNull;
  DType dtype = DType::kInt64;
  std::uint64_t width = 0;  ///< Of a fixed list.
  std::vector<OutColumn> children;

  std::int64_t length = 0;
  std::vector<std::int64_t> nulls;
  std::vector<std::int32_t> offsets = {0};
  std::string data;
};

/// Adds rows to `batch`, or returns false at the end.
using FillBatch = std::function<bool(OutColumn& batch)>;

OwnedSchema export_schema(const OutColumn& column);

/// An Arrow stream whose batches are copies of `record`, a struct without values, filled on demand.
/// An exception from `fill` becomes the stream's error.
OwnedStream make_stream(OutColumn record, FillBatch fill);

/// Gives `consumer` such a stream. Rethrows any exception from `fill`, even if the consumer ignores
/// it.
void stream_batches(const OutColumn& record, const FillBatch& fill,
                    const std::function<void(ArrowArrayStream&)>& consumer);

}  // namespace mdsio
