#include "reader/pack/pack_options.h"

#include <mdsio/error.h>

#include "base/text.h"
#include "reader/choice.h"

namespace mdsio {
namespace {

constexpr std::array<std::string_view, 2> kMethods = {"concat", "best_fit"};
constexpr std::array<std::string_view, 4> kTooLong = {"refuse", "split", "truncate", "drop"};

}  // namespace

void check_pack(const Pack& pack) {
  if (pack.length < 2 || pack.length > kLongestRow) {
    throw InvalidArgument(cat("the length of a packed row is ", pack.length,
                              ", but must be from 2 to ", kLongestRow));
  }
  if (pack.method == Pack::Method::kConcat && pack.too_long != Pack::TooLong::kRefuse &&
      pack.too_long != Pack::TooLong::kSplit) {
    throw InvalidArgument("too_long is for the method best_fit; concat splits every long document");
  }
  for (const auto dtype : {pack.dtype, pack.row_dtype}) {
    if (!dtype || !is_float(*dtype)) continue;
    throw InvalidArgument(cat("tokens are integers, so their dtype cannot be ", name_of(*dtype)));
  }
  const std::vector<std::string> names = packed_columns(pack);
  for (const std::string& name : names) {
    if (name == kPositionIds || name == kSegmentIds || name == kDocuments) {
      throw InvalidArgument(cat("packing makes a column ", quote(name),
                                " of its own, so it cannot ",
                                "pack one of that name; add the values under another name"));
    }
    if (std::ranges::count(names, name) > 1) {
      throw InvalidArgument(
          cat("the column ", quote(name), " is to be packed twice; name it once"));
    }
  }
}

order::RowShape shape_of(const Pack& pack) {
  return {static_cast<std::uint32_t>(pack.length), pack.separator.has_value(), pack.method,
          pack.method == Pack::Method::kConcat ? Pack::TooLong::kSplit : pack.too_long};
}

std::vector<std::string> packed_columns(const Pack& pack) {
  std::vector<std::string> names{pack.column};
  for (const Pack::Aligned& aligned : pack.aligned) names.push_back(aligned.column);
  return names;
}

DType stored_dtype(const Pack& pack, const Schema& schema, const std::string& name) {
  const std::optional<std::size_t> place = schema.find(name);
  if (!place) {
    throw InvalidArgument(cat("there is no column ", quote(name), " to pack, only ",
                              printable(schema.describe()),
                              ". Name another, or add it to every sample with add_columns"));
  }
  const Encoding& encoding = schema[*place].encoding;
  const auto refuse = [&](std::string_view advice) {
    return InvalidArgument(cat("the column ", quote(name), " is ", printable(encoding.name),
                               ", and cannot be packed", advice));
  };
  const bool is_array = encoding.kind == Encoding::Kind::kArray;
  if (!is_array && encoding.kind != Encoding::Kind::kBytes) {
    throw refuse(
        ". Packing takes 1-D arrays, or bytes with a dtype. Make such a column with add_columns, "
        "for example \"ndarray:uint16\" from a tokenizer");
  }
  if (encoding.shape && encoding.shape->size() != 1) {
    throw refuse(", since its arrays are not 1-D. Add them flattened with add_columns");
  }
  const std::optional<DType> dtype = is_array && encoding.dtype ? encoding.dtype : pack.dtype;
  if (!dtype)
    throw refuse(" without the type of its values. Give the dtype that they were stored with");
  if (name == pack.column && is_float(*dtype)) {
    throw refuse(", since tokens are integers. Pack the tokens, and name this column as aligned");
  }
  return *dtype;
}

std::string_view name_of(Pack::Method method) { return kMethods[static_cast<std::size_t>(method)]; }

std::string_view name_of(Pack::TooLong too_long) {
  return kTooLong[static_cast<std::size_t>(too_long)];
}

Pack::Method parse_pack_method(std::string_view name) {
  return static_cast<Pack::Method>(find_choice(kMethods, name, "method"));
}

Pack::TooLong parse_too_long(std::string_view name) {
  return static_cast<Pack::TooLong>(find_choice(kTooLong, name, "too_long"));
}

DType parse_token_dtype(std::string_view name) {
  if (const std::optional<DType> dtype = parse_dtype(name)) return *dtype;
  throw InvalidArgument(
      cat("dtype is ", quote(name), "; use a type of integers, such as uint16 or int64"));
}

std::string describe_rows(const Pack& pack) {
  const order::RowShape shape = shape_of(pack);
  return cat(
      "column=", pack.column, ", length=", shape.length, ", method=", name_of(shape.method),
      shape.method == Pack::Method::kConcat ? "" : cat(", too_long=", name_of(shape.too_long)),
      shape.has_separator ? ", with" : ", without", " a separator");
}

}  // namespace mdsio
