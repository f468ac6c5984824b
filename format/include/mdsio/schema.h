// Columns and their encodings. These are immutable values, safe to share between threads.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace mdsio {

/// The type of a number. The values are the format's dtype bytes.
enum class DType : std::uint8_t {
  kUInt8 = 8,
  kInt8 = 9,
  kUInt16 = 16,
  kInt16 = 17,
  kFloat16 = 18,
  kUInt32 = 32,
  kInt32 = 33,
  kFloat32 = 34,
  kUInt64 = 64,
  kInt64 = 65,
  kFloat64 = 66,
};

/// In bytes.
constexpr std::size_t size_of(DType type) { return static_cast<unsigned>(type) / 8; }
constexpr bool is_float(DType type) { return static_cast<unsigned>(type) % 8 == 2; }
constexpr bool is_unsigned(DType type) { return static_cast<unsigned>(type) % 8 == 0; }
/// NumPy's name for the type, such as "uint16".
std::string_view name_of(DType type);
/// The inverse of name_of(). Nothing for an unknown name.
std::optional<DType> parse_dtype(std::string_view name);

/// A C++ type that has a DType, which is kDTypeOf<T>.
template <class T>
concept Number = std::is_arithmetic_v<T> && !std::is_same_v<T, bool> && sizeof(T) <= 8;

template <Number T>
constexpr DType kDTypeOf =
    static_cast<DType>(sizeof(T) * 8 + (std::is_floating_point_v<T> ? 2 : std::is_signed_v<T>));

/// The length of each axis of an array.
using Shape = std::vector<std::uint64_t>;

/// How a column's values become bytes.
struct Encoding {
  enum class Kind : std::uint8_t {
    kBytes,
    kStr,
    kInt,     // `int`
    kScalar,  // `uint8` to `float64`
    kStrInt,
    kStrFloat,
    kStrDecimal,
    kJson,
    kArray,
    kPil,
    kJpeg,
    kPng,
    kPilList,
    kJpegList,
    kPngList,
    kJpegArray,
    kPickle,
    kCustom,  // Its writer's own, or one that it redefined. The values are plain bytes to us.
  };

  std::string name;  ///< As written in the index, such as "ndarray:uint16:2048".
  Kind kind = Kind::kBytes;
  std::optional<DType> dtype;         ///< For a number, or an array whose name gives it.
  std::optional<Shape> shape;         ///< For an array whose name gives it.
  std::optional<std::uint32_t> size;  ///< Bytes in each value, where that does not vary.

  /// Takes a built-in name, `custom(NAME)`, or `custom(NAME):SIZE` for values of a fixed size.
  /// Throws InvalidArgument, listing the known encodings.
  static Encoding parse(std::string_view name);
  /// From an index's `column_encodings` and `column_sizes`. It is custom unless a built-in encoding
  /// has that name and size. Throws InvalidArgument for an empty name or an impossible size.
  static Encoding from_index(std::string_view name, std::optional<std::uint64_t> size);
  /// The text that parse() takes: `name`, unless the encoding is custom.
  std::string to_string() const;

  /// Different names for the same encoding compare equal.
  bool operator==(const Encoding& other) const {
    if (kind == Kind::kCustom || other.kind == Kind::kCustom) {
      return name == other.name && size == other.size;
    }
    return kind == other.kind && dtype == other.dtype && shape == other.shape;
  }
};

struct Column {
  std::string name;
  Encoding encoding;
  bool operator==(const Column&) const = default;
};

/// Column names with the names of their encodings, as a user gives them.
using Columns = std::map<std::string, std::string>;

/// The columns of a shard, in stored order.
class Schema {
 public:
  Schema() = default;
  /// Sorts the columns by name. Throws InvalidArgument that names the column.
  explicit Schema(const Columns& columns);
  /// Keeps the order given.
  explicit Schema(std::vector<Column> columns);

  std::size_t size() const { return columns_.size(); }
  const Column& operator[](std::size_t i) const { return columns_[i]; }
  auto begin() const { return columns_.begin(); }
  auto end() const { return columns_.end(); }
  /// The position of a column, or nothing.
  std::optional<std::size_t> find(std::string_view name) const;

  /// The size of a sample's header: a 4-byte length for each column of varying size.
  std::size_t head_size() const { return head_size_; }
  Columns to_columns() const;
  /// "id=int, text=str"
  std::string describe() const;
  /// Says in words what `other` adds, lacks or changes.
  std::string describe_difference(const Schema& other) const;

  bool operator==(const Schema&) const = default;

 private:
  std::vector<Column> columns_;
  std::size_t head_size_ = 0;
};

}  // namespace mdsio
