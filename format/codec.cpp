#include "format/codec.h"

#include <charconv>

#include <mdsio/error.h>

#include "base/text.h"

namespace mdsio {
namespace {

struct Family {
  std::string_view name;
  Codec::Kind kind;
  int lowest, highest, usual;
};

constexpr Family kFamilies[] = {
    {"zstd", Codec::Kind::kZstd, 1, 22, 3},  {"lz4", Codec::Kind::kLz4, 0, 12, 0},
    {"gz", Codec::Kind::kGzip, 0, 9, 9},     {"bz2", Codec::Kind::kBzip2, 1, 9, 9},
    {"br", Codec::Kind::kBrotli, 0, 11, 11}, {"snappy", Codec::Kind::kSnappy, 0, -1, 0}};

}  // namespace

Codec Codec::parse(std::string_view name) {
  if (name.empty()) return {};
  const std::size_t colon = name.find(':');
  for (const Family& family : kFamilies) {
    if (family.name != name.substr(0, colon)) continue;
    if (colon == std::string_view::npos) return {family.kind, family.usual};
    int level = -1;
    std::from_chars(name.begin() + colon + 1, name.end(), level);
    // Mosaic accepts a level only in its plain form: "7", not "07".
    if (level >= family.lowest && level <= family.highest && name.substr(colon + 1) == cat(level)) {
      return {family.kind, level};
    }
    throw InvalidArgument(
        cat("unknown compression ", quote(name), "; ", family.name,
            family.highest < 0 ? " has no levels"
                               : cat(" has the levels ", family.lowest, " to ", family.highest)));
  }
  throw InvalidArgument(cat("unknown compression ", quote(name),
                            "; the codecs are zstd, lz4, gz, bz2, br and snappy, as in zstd:7"));
}

std::string_view Codec::suffix() const {
  for (const Family& family : kFamilies) {
    if (family.kind == kind) return family.name;
  }
  return {};
}

}  // namespace mdsio
