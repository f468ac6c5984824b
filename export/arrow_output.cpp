#include "export/arrow_output.h"

#include <cerrno>
#include <exception>
#include <memory>

#include <mdsio/error.h>

#include "base/endian.h"
#include "base/text.h"

namespace mdsio {
namespace {

using Kind = OutColumn::Kind;

void add_offset(OutColumn& column, std::uint64_t end) {
  if (end > INT32_MAX) throw InvalidArgument("a value of 2 GiB or more cannot be exported");
  column.offsets.push_back(static_cast<std::int32_t>(end));
}

std::string format_of(const OutColumn& column) {
  switch (column.kind) {
    case Kind::kNull:
      return "n";
    case Kind::kBool:
      return "b";
    case Kind::kNumber: {
      const char* by_size = is_float(column.dtype)      ? " efg"
                            : is_unsigned(column.dtype) ? "CSIL"
                                                        : "csil";
      return {by_size[std::countr_zero(size_of(column.dtype))]};
    }
    case Kind::kBinary:
      return "z";
    case Kind::kList:
      return "+l";
    case Kind::kFixedList:
      return cat("+w:", column.width);
    case Kind::kStruct:
      return "+s";
    default:
      return "u";
  }
}

std::string json_metadata() {
  std::string metadata;
  append_le<std::int32_t>(metadata, 2);
  for (const Bytes text : {"ARROW:extension:name", "arrow.json", "ARROW:extension:metadata", ""}) {
    append_le(metadata, static_cast<std::int32_t>(text.size()));
    metadata += text;
  }
  return metadata;
}

// The memory behind an exported struct. A consumer may move a child out, so each child owns its
// own.
template <class Struct>
struct PrivateData {
  std::string texts[3];
  std::vector<std::int32_t> offsets;
  std::vector<const void*> buffers;
  std::vector<ArrowOwner<Struct>> children;
  std::vector<Struct*> pointers;

  static ArrowOwner<Struct> finish(std::unique_ptr<PrivateData> owned, Struct exported) {
    for (auto& child : owned->children) owned->pointers.push_back(child.get());
    exported.n_children = static_cast<std::int64_t>(owned->pointers.size());
    exported.children = owned->pointers.data();
    exported.private_data = owned.release();
    exported.release = [](Struct* self) {
      delete static_cast<PrivateData*>(self->private_data);
      self->release = nullptr;
    };
    return ArrowOwner<Struct>(&exported);
  }
};

void flip_bit(std::string& bits, std::int64_t i) { bits[i / 8] ^= static_cast<char>(1 << i % 8); }

OwnedArray export_array(OutColumn column) {
  auto owned = std::make_unique<PrivateData<ArrowArray>>();
  for (OutColumn& child : column.children)
    owned->children.push_back(export_array(std::move(child)));
  std::string& validity = owned->texts[0];
  std::string& data = owned->texts[1];
  const std::size_t bitmap_size = (column.length + 7) / 8;
  if (!column.nulls.empty()) validity.assign(bitmap_size, '\xFF');
  for (const std::int64_t row : column.nulls) flip_bit(validity, row);
  if (column.kind == Kind::kBool) {
    data.assign(bitmap_size, '\0');
    for (std::int64_t row = 0; row < column.length; ++row) {
      if (column.data[row] != 0) flip_bit(data, row);
    }
  } else {
    data = std::move(column.data);
  }
  owned->offsets = std::move(column.offsets);

  const Kind kind = column.kind;
  const bool has_bytes = kind == Kind::kText || kind == Kind::kJsonText || kind == Kind::kBinary;
  auto& buffers = owned->buffers;
  buffers.reserve(3);
  if (kind != Kind::kNull) buffers.push_back(validity.empty() ? nullptr : validity.data());
  if (has_bytes || kind == Kind::kList) buffers.push_back(owned->offsets.data());
  if (has_bytes || kind == Kind::kBool || kind == Kind::kNumber) buffers.push_back(data.data());
  const ArrowArray array{.length = column.length,
                         .null_count = std::ssize(column.nulls),
                         .n_buffers = std::ssize(buffers),
                         .buffers = buffers.data()};
  return PrivateData<ArrowArray>::finish(std::move(owned), array);
}

struct StreamState {
  OutColumn record;
  FillBatch fill;
  std::exception_ptr failure;
  std::string message;
};

// Runs a callback of `stream`. No exception may pass through the consumer, so the first is kept.
int guard(ArrowArrayStream* stream, const std::function<void(StreamState&)>& work) noexcept {
  auto& state = *static_cast<StreamState*>(stream->private_data);
  try {
    if (!state.failure) work(state);
  } catch (const std::exception& error) {
    state.failure = std::current_exception();
    state.message = error.what();
  }
  return state.failure ? EIO : 0;
}

int get_schema(ArrowArrayStream* stream, ArrowSchema* out) {
  return guard(stream, [&](StreamState& state) { *out = export_schema(state.record).release(); });
}

int get_next(ArrowArrayStream* stream, ArrowArray* out) {
  return guard(stream, [&](StreamState& state) {
    OutColumn batch = state.record;
    *out = state.fill(batch) ? export_array(std::move(batch)).release() : ArrowArray{};
  });
}

const char* get_last_error(ArrowArrayStream* stream) {
  return static_cast<StreamState*>(stream->private_data)->message.c_str();
}

}  // namespace

OwnedSchema export_schema(const OutColumn& column) {
  auto owned = std::make_unique<PrivateData<ArrowSchema>>();
  for (const OutColumn& child : column.children) owned->children.push_back(export_schema(child));
  auto& [format, name, metadata] = owned->texts;
  format = format_of(column);
  name = column.name;
  if (column.kind == Kind::kJsonText) metadata = json_metadata();
  const ArrowSchema schema{.format = format.c_str(),
                           .name = name.c_str(),
                           .metadata = metadata.empty() ? nullptr : metadata.data(),
                           .flags = ARROW_FLAG_NULLABLE};
  return PrivateData<ArrowSchema>::finish(std::move(owned), schema);
}

void OutColumn::add_null() {
  nulls.push_back(length);
  if (kind == Kind::kStruct) {
    for (OutColumn& child : children) child.add_null();
  }
  if (kind == Kind::kNull || kind == Kind::kList || kind == Kind::kStruct) return end_row();
  add(Bytes("\0\0\0\0\0\0\0\0", kind == Kind::kNumber ? size_of(dtype)
                                : kind == Kind::kBool ? 1
                                                      : 0));
}

void OutColumn::add(Bytes value) {
  if (kind != Kind::kNumber && kind != Kind::kBool) add_offset(*this, data.size() + value.size());
  data += value;
  length += kind == Kind::kNumber ? static_cast<std::int64_t>(value.size() / size_of(dtype)) : 1;
}

void OutColumn::end_row() {
  if (kind == Kind::kList) add_offset(*this, children[0].length);
  ++length;
}

OwnedStream make_stream(OutColumn record, FillBatch fill) {
  const auto release = [](ArrowArrayStream* stream) {
    delete static_cast<StreamState*>(stream->private_data);
    stream->release = nullptr;
  };
  ArrowArrayStream stream{get_schema, get_next, get_last_error, release,
                          new StreamState{std::move(record), std::move(fill)}};
  return OwnedStream(&stream);
}

void stream_batches(const OutColumn& record, const FillBatch& fill,
                    const std::function<void(ArrowArrayStream&)>& consumer) {
  StreamState state{record, fill};
  ArrowArrayStream stream{.get_schema = get_schema,
                          .get_next = get_next,
                          .get_last_error = get_last_error,
                          .release = [](ArrowArrayStream* from) { from->release = nullptr; },
                          .private_data = &state};
  try {
    consumer(stream);
  } catch (...) {
    if (!state.failure) throw;
  }
  if (state.failure) std::rethrow_exception(state.failure);
}

}  // namespace mdsio
