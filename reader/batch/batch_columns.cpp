#include "reader/batch/batch_columns.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include <mdsio/error.h>

#include "base/executor.h"
#include "base/text.h"
#include "format/convert.h"
#include "format/decode.h"
#include "format/encode.h"

namespace mdsio {
namespace {

using Parts = BatchColumn::Parts;
using Kind = Encoding::Kind;

bool is_number(const Encoding& encoding) {
  return encoding.kind == Kind::kInt || encoding.kind == Kind::kScalar;
}
bool is_array(const Encoding& encoding) { return encoding.kind == Kind::kArray; }
bool is_fixed(const Encoding& encoding) {
  return encoding.size.has_value() && encoding.kind != Kind::kCustom;
}
bool is_dense(const Parts& parts) { return is_fixed(parts.encoding) && !parts.missing; }
bool has_dims(const Encoding& encoding) { return is_array(encoding) && !is_fixed(encoding); }
bool is_nullable(const BatchColumn& column) { return column.parts().missing.has_value(); }

// What a column has before its first sample.
Parts empty_parts(std::string name, const Encoding& encoding, DType dtype, bool nullable) {
  Parts parts{.name = std::move(name), .encoding = encoding, .dtype = dtype};
  if (nullable) parts.missing.emplace();
  if (!is_dense(parts)) parts.offsets = {0};
  if (has_dims(encoding)) parts.dim_offsets = {0};
  return parts;
}

Parts empty_like(const BatchColumn& column) {
  return empty_parts(column.name(), column.encoding(), column.dtype(), is_nullable(column));
}

void add_dims(Parts& parts, std::span<const std::uint64_t> shape) {
  parts.dims.insert(parts.dims.end(), shape.begin(), shape.end());
  parts.dim_offsets.push_back(static_cast<std::int64_t>(parts.dims.size()));
}

// Adds what `parts` holds about a sample besides its values and its offset.
void add_outline(Parts& parts, const BatchColumn& column, std::size_t i) {
  if (has_dims(parts.encoding)) add_dims(parts, column.shape(i));
  if (parts.missing) parts.missing->push_back(static_cast<std::uint8_t>(is_missing(column, i)));
}

template <std::size_t kSize>
void copy_fixed(std::span<const Bytes> values, char* out) {
  for (const Bytes value : values)
    std::memcpy(std::exchange(out, out + kSize), value.data(), kSize);
}

// Sets the size, the offsets and the values of `parts` from the elements of each sample.
void add_values(Parts& parts, std::span<const Bytes> values, BufferPool* pool,
                const Copying& copying = {}) {
  constexpr std::size_t kBytesPerThread = 2 << 20, kLargeValue = 8 << 10;
  parts.size = values.size();
  const std::size_t each = is_dense(parts) ? *parts.encoding.size : 0;
  std::size_t total = values.size() * each;
  if (!is_dense(parts)) {
    const int shift = std::countr_zero(size_of(parts.dtype));
    parts.offsets.resize(values.size() + 1);
    for (std::size_t i = 0; i < values.size(); ++i) {
      total += values[i].size();
      parts.offsets[i + 1] = static_cast<std::int64_t>(total >> shift);
    }
  }
  const std::size_t threads = std::clamp<std::size_t>(total / kBytesPerThread, 1, copying.threads);
  const auto buffer = pool != nullptr ? pool->take(total, /*is_sparse=*/threads > 1)
                                      : std::make_shared<Buffer>(total);
  char* out = buffer->data();
  if (threads > 1 || copying.before_large) {
    parallel_for(threads, threads, [&](std::size_t part) {
      const std::size_t first = values.size() * part / threads,
                        end = values.size() * (part + 1) / threads;
      char* at = out + (each > 0 ? first * each : parts.offsets[first] * size_of(parts.dtype));
      for (std::size_t i = first; i < end; ++i) {
        if (copying.before_large && values[i].size() >= kLargeValue) copying.before_large(i);
        at = std::copy_n(values[i].data(), values[i].size(), at);
      }
    });
  } else if (each == 8) {
    copy_fixed<8>(values, out);
  } else if (each == 4) {
    copy_fixed<4>(values, out);
  } else {
    for (const Bytes value : values) out = std::copy_n(value.data(), value.size(), out);
  }
  parts.values = buffer->view();
  parts.owner = buffer;
}

bool is_rising_to(const std::vector<std::int64_t>& offsets, std::size_t count, std::size_t end) {
  return !offsets.empty() && offsets.size() - 1 == count && offsets.front() == 0 &&
         static_cast<std::size_t>(offsets.back()) == end && std::ranges::is_sorted(offsets);
}

bool shapes_agree(const Parts& parts) {
  if (!is_rising_to(parts.dim_offsets, parts.size, parts.dims.size())) return false;
  for (std::size_t i = 0; i < parts.size; ++i) {
    std::int64_t count = 1;
    for (auto d = parts.dim_offsets[i]; d < parts.dim_offsets[i + 1]; ++d) {
      if (__builtin_mul_overflow(count, parts.dims[d], &count)) return false;
    }
    if (count != parts.offsets[i + 1] - parts.offsets[i]) return false;
  }
  return true;
}

bool missing_agree(const Parts& parts) {
  if (parts.missing->size() != parts.size) return false;
  for (std::size_t i = 0; i < parts.size; ++i) {
    const std::size_t bytes = (parts.offsets[i + 1] - parts.offsets[i]) * size_of(parts.dtype);
    if ((*parts.missing)[i] != 0 ? bytes != 0
                                 : is_fixed(parts.encoding) && bytes != *parts.encoding.size) {
      return false;
    }
  }
  return true;
}

std::string_view find_error(const Parts& parts) {
  const Encoding& encoding = parts.encoding;
  const std::size_t element = size_of(parts.dtype);
  if (parts.dtype != encoding.dtype.value_or(is_array(encoding) ? parts.dtype : DType::kUInt8)) {
    return "its dtype is not that of its encoding";
  }
  if (reinterpret_cast<std::uintptr_t>(parts.values.data()) % element != 0) {
    return "its values are not aligned";
  }
  if (is_dense(parts)) {
    std::size_t total = 0;
    const bool fits = !__builtin_mul_overflow(parts.size, *encoding.size, &total) &&
                      total == parts.values.size() && parts.offsets.empty();
    return fits ? "" : "its values do not fill its samples";
  }
  if (parts.values.size() % element != 0 ||
      !is_rising_to(parts.offsets, parts.size, parts.values.size() / element)) {
    return "its offsets do not rise from 0 to the number of its values";
  }
  if (parts.missing && !missing_agree(parts)) return "its nulls do not match its offsets";
  return !has_dims(encoding) || shapes_agree(parts) ? "" : "its shapes do not match its offsets";
}

BatchColumn encode_column(std::string name, std::string_view encoding,
                          std::span<const Value> values) {
  const Schema schema(Columns{{std::move(name), std::string(encoding)}});
  SampleEncoder encoder(schema);
  std::vector<std::string> samples(values.size());
  std::vector<Bytes> stored(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    for (const Bytes part : encoder.encode(values.subspan(i, 1))) samples[i] += part;
    stored[i] = Bytes(samples[i]).substr(schema.head_size());
  }
  return pack_column(schema[0], stored, nullptr);
}

BatchColumn pack(const Column& column, std::span<const Bytes> values, bool nullable,
                 BufferPool* pool, const Copying& copying = {}) {
  const Encoding& encoding = column.encoding;
  Parts parts =
      empty_parts(column.name, encoding, encoding.dtype.value_or(DType::kUInt8), nullable);
  if (nullable) parts.missing->resize(values.size());
  std::vector<Bytes> elements;
  if (has_dims(encoding)) {
    Array array;
    for (const Bytes value : values) {
      decode_array(encoding, value, array);
      if (!elements.empty() && array.dtype != parts.dtype) {
        throw InvalidArgument(cat("column ", quote(column.name), " holds arrays of both ",
                                  name_of(parts.dtype), " and ", name_of(array.dtype),
                                  ", which one batch cannot. Read it sample by sample."));
      }
      parts.dtype = array.dtype;
      add_dims(parts, array.shape);
      elements.push_back(array.data);
    }
    values = elements;
  }
  add_values(parts, values, pool, copying);
  return BatchColumn(std::move(parts));
}

BatchColumn missing_column(const Column& column, std::size_t size) {
  const Encoding& encoding = column.encoding;
  Parts parts = empty_parts(column.name, encoding, encoding.dtype.value_or(DType::kUInt8), true);
  parts.missing->assign(size, 1);
  const Shape nothing{0};
  for (std::size_t i = 0; has_dims(encoding) && i < size; ++i) add_dims(parts, nothing);
  add_values(parts, std::vector<Bytes>(size), nullptr);
  return BatchColumn(std::move(parts));
}

// The encoding that holds the samples of both.
Encoding common_encoding(const std::string& name, const Encoding& a, const Encoding& b,
                         DType dtype) {
  if (a == b || (is_number(a) && is_number(b))) return a;
  if (is_array(a) && is_array(b)) return Encoding::parse(cat("ndarray:", name_of(dtype)));
  throw InvalidArgument(cat("column ", quote(name), " is both ", printable(a.to_string()), " and ",
                            printable(b.to_string())));
}

}  // namespace

BatchColumn::BatchColumn(Parts parts) : parts_(std::make_shared<const Parts>(std::move(parts))) {
  if (const std::string_view error = find_error(*parts_); !error.empty()) {
    throw InvalidArgument(cat("column ", quote(name()), " is malformed: ", error));
  }
}

BatchColumn::BatchColumn(std::string name, std::string_view encoding, std::span<const Value> values)
    : BatchColumn(encode_column(std::move(name), encoding, values)) {}

void BatchColumn::require_dtype(DType type) const {
  if (type != dtype()) {
    throw InvalidArgument(
        cat("column ", quote(name()), " holds ", name_of(dtype()), ", not ", name_of(type)));
  }
}

void BatchColumn::require_values_in_place() const {
  if (parts_->missing && is_fixed(encoding()) && std::ranges::count(*parts_->missing, 1) != 0) {
    throw InvalidArgument(cat("column ", quote(name()), " has nulls, which an array cannot show. ",
                              "Use is_null(i) and values<T>(i)"));
  }
}

bool BatchColumn::is_null(std::size_t i) const {
  const Bytes value = (*this)[i];
  return is_missing(*this, i) || (encoding().kind == Kind::kJson && value == "null");
}

Bytes BatchColumn::operator[](std::size_t i) const {
  if (i >= size()) throw OutOfRange(cat("there is no sample ", i, " in a batch of ", size()));
  if (!is_ragged()) return parts_->values.substr(i * *encoding().size, *encoding().size);
  const std::size_t element = size_of(dtype());
  return parts_->values.substr(offsets()[i] * element, (offsets()[i + 1] - offsets()[i]) * element);
}

Shape BatchColumn::shape(std::size_t i) const {
  const Bytes value = (*this)[i];
  if (is_missing(*this, i)) return {0};
  if (is_fixed(encoding())) return encoding().shape.value_or(Shape());
  if (!has_dims(encoding())) return {value.size()};
  const auto dims = parts_->dims.begin();
  return {dims + parts_->dim_offsets[i], dims + parts_->dim_offsets[i + 1]};
}

BatchColumn pack_column(const Column& column, std::span<const Bytes> values, BufferPool* pool) {
  return pack(column, values, false, pool);
}

BatchColumn pack_column(const SelectedColumn& selected, const Schema& stored,
                        std::span<const Bytes> values, BufferPool* pool, const Copying& copying) {
  const Column& column = *selected.column;
  if (!selected.position) return missing_column(column, values.size());
  const Encoding& from = stored[*selected.position].encoding;
  if (from == column.encoding) return pack(column, values, selected.is_nullable, pool, copying);
  std::vector<std::string> scratch(values.size());
  std::vector<Bytes> converted(values.size());
  try {
    for (std::size_t i = 0; i < values.size(); ++i) {
      converted[i] = convert_value(from, column.encoding, values[i], scratch[i]);
    }
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(cat("column ", quote(column.name), ": ", error.what()));
  }
  return pack(column, converted, selected.is_nullable, pool, copying);
}

BatchColumn slice_column(const BatchColumn& column, std::size_t begin, std::size_t end) {
  Parts parts = empty_like(column);
  parts.size = end - begin;
  parts.owner = column.parts().owner;
  if (begin != end) {
    const Bytes last = column[end - 1];
    parts.values = {column[begin].data(), last.data() + last.size()};
  }
  for (std::size_t i = begin; column.is_ragged() && i < end; ++i) {
    parts.offsets.push_back(column.offsets()[i + 1] - column.offsets()[begin]);
    add_outline(parts, column, i);
  }
  return BatchColumn(std::move(parts));
}

BatchColumn select_from_column(const BatchColumn& column, std::span<const std::size_t> positions) {
  Parts parts = empty_like(column);
  std::vector<Bytes> values;
  values.reserve(positions.size());
  for (const std::size_t i : positions) {
    values.push_back(column[i]);
    add_outline(parts, column, i);
  }
  add_values(parts, values, nullptr);
  return BatchColumn(std::move(parts));
}

BatchColumn concat_columns(std::span<const BatchColumn> columns) {
  // An `ndarray` column has no dtype until it has a value.
  const auto has_dtype = [](const BatchColumn& column) {
    const auto& missing = column.parts().missing;
    const bool has_value = missing ? std::ranges::count(*missing, 0) != 0 : column.size() != 0;
    return has_value || column.encoding().dtype || !is_array(column.encoding());
  };
  const auto typed = std::ranges::find_if(columns, has_dtype);
  const BatchColumn& model = typed != columns.end() ? *typed : columns.front();
  Encoding encoding = model.encoding();
  for (const BatchColumn& column : columns) {
    encoding = common_encoding(model.name(), encoding, column.encoding(), model.dtype());
    if (has_dtype(column) && column.dtype() != model.dtype()) {
      throw InvalidArgument(cat("column ", quote(model.name()), " is both ", name_of(model.dtype()),
                                " and ", name_of(column.dtype())));
    }
  }
  Parts parts =
      empty_parts(model.name(), encoding, model.dtype(), std::ranges::any_of(columns, is_nullable));
  std::vector<Bytes> values;
  for (const BatchColumn& column : columns) {
    for (std::size_t i = 0; i < column.size(); ++i) {
      values.push_back(column[i]);
      add_outline(parts, column, i);
    }
  }
  add_values(parts, values, nullptr);
  return BatchColumn(std::move(parts));
}

bool have_same_values(const BatchColumn& a, const BatchColumn& b) {
  const Parts &x = a.parts(), &y = b.parts();
  return (x.encoding == y.encoding || (is_number(x.encoding) && is_number(y.encoding))) &&
         x.dtype == y.dtype && x.size == y.size && x.offsets == y.offsets && x.dims == y.dims &&
         x.dim_offsets == y.dim_offsets && x.missing == y.missing && x.values == y.values;
}

}  // namespace mdsio
