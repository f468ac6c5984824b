#include "reader/pack/row_packer.h"

#include <cmath>
#include <cwchar>
#include <numeric>

#include "base/text.h"
#include "format/decode.h"
#include "format/number.h"
#include "format/widen.h"
#include "reader/order/keyed.h"
#include "reader/pack/token_column.h"

namespace mdsio {
namespace {

constexpr std::size_t kAlignment = 64;

std::size_t aligned(std::size_t bytes) { return order::divide_up(bytes, kAlignment) * kAlignment; }

DType common_dtype(const Pack& pack, std::span<const Schema* const> schemas,
                   const std::string& name) {
  std::optional<DType> common;
  for (const Schema* schema : schemas) {
    if (!schema->find(name)) continue;  // That of a shard past the stream's revision.
    const DType own = stored_dtype(pack, *schema, name);
    const auto wider = widen(std::string(name_of(common.value_or(own))), std::string(name_of(own)));
    common = parse_dtype(wider.value_or("")).value_or(DType::kInt64);
  }
  return common.value_or(DType::kInt64);
}

std::string stored_value(const Value& value, DType dtype, std::string_view what,
                         const std::string& column) {
  std::string bytes(size_of(dtype), '\0');
  if (store_number(dtype, value, bytes.data())) return bytes;
  std::string text;
  append_number(text, value);
  throw InvalidArgument(cat("the ", what, " is ", text, ", but the column ", quote(column),
                            " holds ", name_of(dtype),
                            ". Choose another value, or a wider row_dtype"));
}

/// False if a value would change.
bool convert(DType from, const char* values, std::size_t count, DType to, char* out) {
  if (from == to) {
    std::memcpy(out, values, count * size_of(to));
    return true;
  }
  if (is_float(from) || is_float(to)) {
    for (std::size_t i = 0; i < count; ++i) {
      const Value value = load_number(from, values + i * size_of(from));
      if (!store_number(to, value, out + i * size_of(to))) return false;
    }
    return true;
  }
  return visit_dtype(from, [&]<class From>(From) {
    return visit_dtype(to, [&]<class To>(To) {
      bool fits = true;
      if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
        for (std::size_t i = 0; i < count; ++i) {
          const auto value = load<From>(values + i * sizeof(From));
          fits &= std::in_range<To>(value);
          put(out + i * sizeof(To), static_cast<To>(value));
        }
      }
      return fits;
    });
  });
}

void fill(char* out, std::size_t count, const std::string& value) {
  if (count == 0) return;
  value.copy(out, value.size());
  const std::size_t size = count * value.size();
  for (std::size_t done = value.size(); done < size; done *= 2) {
    std::memcpy(out + done, out, std::min(done, size - done));
  }
}

// The C library's fill of 32-bit values uses the widest vectors that the processor has.
void fill(char* out, std::size_t count, std::int32_t value) {
  static_assert(sizeof(wchar_t) == sizeof value);
  std::wmemset(reinterpret_cast<wchar_t*>(out), value, count);
}

}  // namespace

// Writes the rows of one chunk.
class RowPacker::Filler {
 public:
  Filler(const RowPacker& packer, const ResolvedSamples& documents, const RowPlans& plans)
      : packer_(packer),
        documents_(documents),
        plans_(plans),
        values_(packer.outputs_.size() - 2) {}

  /// `columns` has the row's start in each output.
  void write(std::size_t row, std::span<char* const> columns) {
    const std::size_t packed = values_.size();
    std::size_t at = 0;
    std::int32_t id = 0;
    for (std::size_t i = plans_.rows[row]; i < plans_.rows[row + 1]; ++i) {
      prefetch_after(documents_.samples(), i);
      prefetch_segment(i + 2);
      const order::Segment& segment = plans_.segments[i];
      try {
        read_mapped(documents_.samples()[i].bytes, [&] {
          decode(documents_.samples()[i], segment.tokens);
          for (std::size_t c = 0; c < packed; ++c) copy(c, segment, columns[c], at);
        });
      } catch (const InvalidArgument& error) {
        throw InvalidArgument(cat(documents_.describe(i), ": ", error.what()));
      } catch (const CorruptData& error) {
        throw CorruptData(cat(documents_.describe(i), ": ", error.what()));
      }
      std::memcpy(columns[packed] + 4 * at, packer_.positions_.data(), 4UL * segment.size);
      fill(columns[packed + 1] + 4 * at, segment.size, ++id);
      at += segment.size;
    }
    for (std::size_t c = 0; c < columns.size(); ++c) {
      const Output& output = packer_.outputs_[c];
      fill(columns[c] + at * size_of(output.dtype), packer_.pack_.length - at, output.padding);
    }
  }

 private:
  struct Stored {
    std::size_t place = 0;
    DType dtype = DType::kUInt8;
  };

  // Where it would be if the document had only its tokens.
  void prefetch_segment(std::size_t i) const {
    constexpr std::size_t kLine = 64, kMost = 2048;
    if (i >= plans_.segments.size()) return;
    const order::Segment& segment = plans_.segments[i];
    const Bytes bytes = documents_.samples()[i].bytes;
    const std::size_t each = size_of(packer_.outputs_.front().dtype), begin = segment.begin * each;
    const std::size_t end = std::min(begin + std::min(segment.size * each, kMost), bytes.size());
    for (std::size_t at = begin; at < end; at += kLine) __builtin_prefetch(bytes.data() + at);
  }

  const std::vector<Stored>& columns_in(const Schema& schema) {
    const auto [known, is_new] = known_.try_emplace(&schema);
    for (std::size_t c = 0; is_new && c < values_.size(); ++c) {
      const std::string& name = packer_.outputs_[c].name;
      const DType dtype = stored_dtype(packer_.pack_, schema, name);
      known->second.push_back({schema.find(name).value(), dtype});
    }
    return known->second;
  }

  void decode(const ResolvedSample& document, std::uint32_t tokens) {
    const Schema& schema = *document.shard->schema;
    if (&schema != schema_) stored_ = &columns_in(*(schema_ = &schema));
    parts_.resize(schema.size());
    split_sample(schema, document.bytes, parts_);
    const auto length = [&](std::size_t c) {
      return values_[c].data.size() / size_of(values_[c].dtype);
    };
    for (std::size_t c = 0; c < values_.size(); ++c) {
      const auto [place, dtype] = (*stored_)[c];
      decode_elements(schema[place], dtype, parts_[place], values_[c]);
      if (length(c) == length(0)) continue;
      throw InvalidArgument(cat("column ", quote(schema[place].name), " has ", length(c),
                                " values for ", length(0), " tokens, so it cannot be aligned"));
    }
    if (length(0) != tokens) {
      throw CorruptData(cat("it has ", length(0), " tokens, but ", tokens, " were counted. ",
                            "`mds count-tokens --replace` counts them anew"));
    }
  }

  void copy(std::size_t c, const order::Segment& segment, char* row, std::size_t at) const {
    const Output& output = packer_.outputs_[c];
    const Array& array = values_[c];
    const auto copy_values = [&](std::size_t first, std::size_t count, std::size_t to) {
      const char* values = array.data.data() + first * size_of(array.dtype);
      if (convert(array.dtype, values, count, output.dtype, row + to * size_of(output.dtype)))
        return;
      throw InvalidArgument(cat("column ", quote(output.name), " has a value that is no ",
                                name_of(output.dtype), ". Give a wider row_dtype"));
    };
    const std::size_t count = std::min(segment.size, segment.tokens - segment.begin);
    copy_values(segment.begin, count, at);
    if (count == segment.size) return;
    if (output.separator.empty() && segment.tokens > 0) {
      return copy_values(segment.tokens - 1, 1, at + count);
    }
    fill(row + (at + count) * size_of(output.dtype), 1,
         output.separator.empty() ? output.padding : output.separator);
  }

  const RowPacker& packer_;
  const ResolvedSamples& documents_;
  const RowPlans& plans_;
  std::vector<Array> values_;  // Of the current document, for each packed column.
  std::vector<Bytes> parts_;
  std::unordered_map<const Schema*, std::vector<Stored>> known_;
  const Schema* schema_ = nullptr;
  const std::vector<Stored>* stored_ = nullptr;
};

RowPacker::RowPacker(Pack pack, std::span<const Schema* const> schemas)
    : pack_(std::move(pack)), positions_(pack_.length) {
  std::iota(positions_.begin(), positions_.end(), 0);
  const auto add = [&](const std::string& name, const auto& separator, const Value& padding,
                       std::optional<DType> given) {
    const DType dtype = given.value_or(common_dtype(pack_, schemas, name));
    outputs_.push_back({name, dtype,
                        separator ? stored_value(*separator, dtype, "separator", name) : "",
                        stored_value(padding, dtype, "padding", name)});
  };
  add(pack_.column, pack_.separator, pack_.padding, pack_.row_dtype);
  for (const auto& [name, separator, padding, dtype] : pack_.aligned)
    add(name, separator, padding, dtype);
  for (const std::string_view name : {kPositionIds, kSegmentIds}) {
    outputs_.push_back({.name = std::string(name), .padding = std::string(4, '\0')});
  }
  // The widest first, so that each is aligned.
  std::vector<Column> columns;
  for (const std::size_t size : {8, 4, 2, 1}) {
    for (Output& output : outputs_) {
      if (size_of(output.dtype) != size) continue;
      output.offset = std::exchange(row_bytes_, row_bytes_ + size * pack_.length);
      columns.push_back({output.name, Encoding::parse(cat("ndarray:", name_of(output.dtype), ':',
                                                          pack_.length))});
    }
  }
  schema_ = Schema(std::move(columns));
}

std::uint64_t RowPacker::bytes(const RowPlans& plans) const {
  return plans.row_count() * row_bytes_ + plans.long_tokens * size_of(outputs_.front().dtype);
}

std::vector<Batch> RowPacker::batches(const ResolvedSamples& documents, const RowPlans& plans,
                                      BufferPool& buffers) const {
  static const Encoding numbers = Encoding::parse("ndarray:int64");
  Filler filler(*this, documents, plans);
  std::vector<Batch> batches;
  std::vector<char*> starts(outputs_.size());
  for (std::size_t b = 0; b + 1 < plans.batches.size(); ++b) {
    const std::size_t first = plans.batches[b], size = plans.batches[b + 1] - first;
    const std::size_t segments = plans.rows[first + size] - plans.rows[first];
    const std::shared_ptr<Buffer> buffer =
        buffers.take(size * row_bytes_ + kAlignment * outputs_.size() + aligned(8 * segments));
    std::vector<BatchColumn> columns;
    char* out = buffer->data();
    for (std::size_t c = 0; c < outputs_.size(); ++c) {
      const Output& output = outputs_[c];
      const Bytes values(out, size * pack_.length * size_of(output.dtype));
      columns.emplace_back(BatchColumn::Parts{output.name,
                                              schema_[*schema_.find(output.name)].encoding,
                                              output.dtype, size, values, buffer});
      starts[c] = std::exchange(out, out + aligned(values.size()));
    }
    BatchColumn::Parts listed{std::string(kDocuments),
                              numbers,
                              DType::kInt64,
                              size,
                              {out, 8 * segments},
                              buffer,
                              {0},
                              {},
                              {0}};
    std::vector<std::uint64_t> indices;
    std::vector<std::uint32_t> streams;
    for (std::size_t row = first; row < first + size; ++row) {
      filler.write(row, starts);
      for (std::size_t c = 0; c < starts.size(); ++c) {
        starts[c] += pack_.length * size_of(outputs_[c].dtype);
      }
      const auto own =
          documents.samples().subspan(plans.rows[row], plans.rows[row + 1] - plans.rows[row]);
      for (const ResolvedSample& document : own) put(std::exchange(out, out + 8), document.index);
      listed.offsets.push_back(listed.offsets.back() + std::ssize(own));
      listed.dims.push_back(own.size());
      listed.dim_offsets.push_back(std::ssize(listed.dims));
      indices.push_back(own.front().index);
      streams.push_back(own.front().shard->stream);
    }
    columns.emplace_back(std::move(listed));
    batches.emplace_back(std::move(indices), std::move(streams), std::move(columns));
  }
  return batches;
}

std::shared_ptr<const RowPacker::Samples> RowPacker::samples(const ResolvedSamples& documents,
                                                             const RowPlans& plans,
                                                             BufferPool& buffers) const {
  const std::shared_ptr<Buffer> buffer = buffers.take(plans.row_count() * aligned(row_bytes_));
  const auto owner =
      std::make_shared<std::pair<std::shared_ptr<Buffer>, std::shared_ptr<const RowPacker>>>(
          buffer, shared_from_this());
  const auto samples = std::make_shared<Samples>();
  samples->streams.reserve(plans.row_count());
  Filler filler(*this, documents, plans);
  std::vector<char*> starts(outputs_.size());
  for (std::size_t row = 0; row < plans.row_count(); ++row) {
    char* out = buffer->data() + row * aligned(row_bytes_);
    for (std::size_t c = 0; c < starts.size(); ++c) starts[c] = out + outputs_[c].offset;
    filler.write(row, starts);
    const ResolvedSample& first = documents.samples()[plans.rows[row]];
    samples->streams.push_back({&schema_, owner, first.shard->stream});
    samples->rows.push_back({{out, row_bytes_}, &samples->streams.back(), first.index});
  }
  return samples;
}

}  // namespace mdsio
