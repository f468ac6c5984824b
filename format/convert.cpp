#include "format/convert.h"

#include <mdsio/error.h>

#include "base/text.h"
#include "format/decode.h"
#include "format/encode.h"
#include "format/number.h"
#include "format/sample_json.h"

namespace mdsio {
namespace {

using Kind = Encoding::Kind;

void append_numbers(std::string& out, DType from, DType to, Bytes numbers) {
  if (from == to) {
    out += numbers;
    return;
  }
  for (std::size_t at = 0; at < numbers.size(); at += size_of(from)) {
    const Value number = load_number(from, &numbers[at]);
    char stored[8];
    if (!store_number(to, number, stored)) {
      throw InvalidArgument(cat("it has grown to ", name_of(to), ", which cannot hold ",
                                describe_value(number),
                                " exactly. Read it sample by sample, or as JSON Lines"));
    }
    out.append(stored, size_of(to));
  }
}

void append_array(std::string& out, const Encoding& from, const Encoding& to, Bytes value) {
  Array array;
  decode_array(from, value, array);
  const DType type = to.dtype.value_or(array.dtype);
  append_array_head(out, to, type, array.shape);
  append_numbers(out, array.dtype, type, array.data);
}

}  // namespace

Bytes convert_value(const Encoding& from, const Encoding& to, Bytes value, std::string& scratch) {
  if (from == to) return value;
  scratch.clear();
  switch (to.kind) {
    case Kind::kInt:
    case Kind::kScalar:
      append_numbers(scratch, *from.dtype, *to.dtype, value);
      return scratch;
    case Kind::kStrInt:  // An integer has the same text in both.
    case Kind::kJson:
      append_value_json(scratch, from, value);
      return scratch;
    case Kind::kArray:
      append_array(scratch, from, to, value);
      return scratch;
    default:  // An image file is its bytes.
      return value;
  }
}

}  // namespace mdsio
