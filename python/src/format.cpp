// Single values, samples and files, for the parts of mdsio.base that work below a dataset.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <mdsio/error.h>

#include "base/text.h"
#include "format/codec.h"
#include "format/encode.h"
#include "format/hash.h"
#include "python/src/decode.h"
#include "python/src/encode.h"
#include "python/src/host.h"

namespace mdsio::python {
namespace {

using Size = std::optional<std::uint64_t>;

Bytes view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::bytes encode_built_in(std::string_view encoding, nb::handle object) {
  const Schema schema(std::vector<Column>{{"value", Encoding::parse(encoding)}});
  ValueConverter converter(schema[0], nb::object());
  const Value value = converter.convert(object);
  SampleEncoder encoder(schema);
  std::string sample;
  for (const Bytes part : encoder.encode({&value, 1})) sample += part;
  return nb::bytes(sample.data() + schema.head_size(), sample.size() - schema.head_size());
}

nb::object decode_built_in(std::string_view encoding, const nb::bytes& data) {
  const Column column{"value", Encoding::parse(encoding)};
  if (const auto size = column.encoding.size; size && size != data.size()) {
    throw CorruptData(cat("a value of ", encoding, " has ", *size, " bytes, not ", data.size()));
  }
  return decode_value(column, view_of(data), nb::handle());
}

Schema stored_schema(const std::vector<std::string>& names,
                     const std::vector<std::string>& encodings, const std::vector<Size>& sizes) {
  if (names.size() != encodings.size() || names.size() != sizes.size()) {
    throw InvalidArgument("column_names, column_encodings and column_sizes differ in length");
  }
  std::vector<Column> columns;
  columns.reserve(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    columns.push_back({names[i], Encoding::from_index(encodings[i], sizes[i])});
  }
  return Schema(std::move(columns));
}

// Decodes every column of a shard's samples, pickles included.
class ShardColumns {
 public:
  ShardColumns(const std::vector<std::string>& names, const std::vector<std::string>& encodings,
               const std::vector<Size>& sizes)
      : schema_(stored_schema(names, encodings, sizes)) {}

  void refuse_pickles() const {
    for (const Column& column : schema_) refuse_unsafe(column);
  }
  nb::object decode(const nb::bytes& sample) { return decoder_.decode(schema_, view_of(sample)); }

 private:
  Schema schema_;
  SampleDecoder decoder_{{}, true};
};

// `make(sink)` returns the Transcoder.
template <class Make>
nb::bytes transcode(const nb::bytes& data, Make make) {
  const Bytes input = view_of(data);
  Buffer out(0);
  blocking([&] {
    const auto transcoder = make([&](Bytes bytes) {
      check_interrupt();
      out.append(bytes);
    });
    transcoder->write(input);
    transcoder->finish();
  });
  return nb::bytes(out.data(), out.size());
}

}  // namespace

void bind_format(nb::module_& module) {
  module.def("encoded_size",
             [](std::string_view encoding) { return Encoding::parse(encoding).size; });
  module.def("encode_built_in", encode_built_in, nb::arg(), nb::arg().none());
  module.def("decode_built_in", decode_built_in);
  nb::class_<ShardColumns>(module, "ShardColumns")
      .def(nb::init<const std::vector<std::string>&, const std::vector<std::string>&,
                    const std::vector<Size>&>())
      .def("refuse_pickles", &ShardColumns::refuse_pickles)
      .def("decode", &ShardColumns::decode);

  module.def("codec_suffix", [](std::string_view codec) { return Codec::parse(codec).suffix(); });
  module.def("compress", [](std::string_view codec, const nb::bytes& data) {
    return transcode(data, [codec = Codec::parse(codec), size = data.size()](ByteSink sink) {
      return make_compressor(codec, size, std::move(sink));
    });
  });
  module.def("decompress", [](std::string_view codec, const nb::bytes& data) {
    return transcode(data, [kind = Codec::parse(codec).kind](ByteSink sink) {
      return make_decompressor(kind, kMaxShardBytes, std::move(sink));
    });
  });
  module.def("hash_hex", [](std::string_view algorithm, const nb::bytes& data) {
    return hash_hex(algorithm, view_of(data));
  });
}

}  // namespace mdsio::python
