#include "writer/arrow/abi.h"

#include <system_error>

#include <mdsio/error.h>

#include "base/text.h"

namespace mdsio {
namespace {

template <class T>
ArrowOwner<T> read(ArrowArrayStream& stream, int (*get)(ArrowArrayStream*, T*)) {
  if (stream.release == nullptr) throw InvalidArgument("the Arrow stream was already consumed");
  T result{};
  const int code = get(&stream, &result);
  if (code == 0) return ArrowOwner<T>(&result);
  const char* text = stream.get_last_error(&stream);
  const std::string cause = text != nullptr ? text : std::generic_category().message(code);
  // A Python producer adds its whole traceback.
  throw Error(cat("the Arrow stream failed: ",
                  printable(cause.substr(0, cause.find(". Detail: Python exception")))));
}

}  // namespace

OwnedSchema read_schema(ArrowArrayStream& stream) { return read(stream, stream.get_schema); }

std::optional<OwnedArray> read_next(ArrowArrayStream& stream) {
  OwnedArray array = read(stream, stream.get_next);
  if (!array) return std::nullopt;
  return array;
}

}  // namespace mdsio
