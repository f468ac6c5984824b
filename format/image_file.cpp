#include "format/image_file.h"

#include <algorithm>

#include <mdsio/error.h>

#include "base/text.h"
#include "format/decode.h"

namespace mdsio {
namespace {

using namespace std::string_view_literals;
using Kind = Encoding::Kind;

// "?" stands for any byte.
constexpr Bytes kSignatures[] = {
    "\xFF\xD8\xFF"sv,
    "\x89PNG\r\n\x1A\n"sv,
    "GIF87a"sv,
    "GIF89a"sv,
    "RIFF????WEBP"sv,
    "BM?????????????\0\0\0"sv,
    "II*\0"sv,  // TIFF and BigTIFF
    "MM\0*"sv,
    "II+\0"sv,
    "MM\0+"sv,
    "\0\0??ftyp"sv,      // AVIF and HEIF
    "\0\0\0\x0CjP  "sv,  // JPEG 2000
    "\xFF\x4F\xFF\x51"sv,
    "\0\0\0\x0CJXL "sv,  // JPEG XL
    "\xFF\x0A"sv,
    "\0\0\1\0"sv,  // ICO
    "8BPS\0"sv,
    "DDS |\0"sv,
    "qoif"sv,
};

bool is_netpbm(Bytes file) {
  return file.size() > 2 && file[0] == 'P' && file[1] >= '1' && file[1] <= '6' &&
         " \t\r\n"sv.find(file[2]) != Bytes::npos;
}

void check_file(Bytes file, std::string_view what) {
  if (is_image_file(file)) return;
  throw CorruptData(cat(what, " is not an image file; it begins with ", quote(file.substr(0, 16))));
}

}  // namespace

bool is_image_file(Bytes file) {
  const auto begins_with = [&](Bytes signature) {
    return std::ranges::equal(signature, file.substr(0, signature.size()),
                              [](char wanted, char is) { return wanted == '?' || wanted == is; });
  };
  return std::ranges::any_of(kSignatures, begins_with) || is_netpbm(file);
}

void check_image_files(const Encoding& encoding, Bytes bytes) {
  const Kind kind = encoding.kind;
  if (kind == Kind::kJpeg || kind == Kind::kPng) {
    check_file(bytes, "it");
  } else if (kind == Kind::kJpegList || kind == Kind::kPngList || kind == Kind::kJpegArray) {
    std::size_t number = 0;
    for (const Bytes file : decode_list(encoding, bytes)) check_file(file, cat("item ", number++));
  }
}

}  // namespace mdsio
