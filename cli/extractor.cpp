#include "cli/extractor.h"

#include "base/endian.h"
#include "base/text.h"
#include "format/decode.h"

namespace mdsio::cli {
namespace {

using Kind = Encoding::Kind;

struct Signature {
  std::size_t offset;
  Bytes bytes;
  std::string_view suffix;
};

std::string_view suffix_of(Bytes file) {
  constexpr Signature kKnown[] = {
      {0, "\xFF\xD8\xFF", "jpg"}, {0, "\x89PNG", "png"},  {0, "GIF8", "gif"},
      {8, "WEBP", "webp"},        {8, "WAVE", "wav"},     {0, "fLaC", "flac"},
      {0, "OggS", "ogg"},         {0, "ID3", "mp3"},      {4, "ftyp", "mp4"},
      {0, "%PDF", "pdf"},         {0, "\x93NUMPY", "npy"}};
  for (const auto& [offset, bytes, suffix] : kKnown) {
    if (file.size() >= offset && file.substr(offset).starts_with(bytes)) return suffix;
  }
  return "bin";
}

// A column's name may hold anything, also "/".
std::string escape(std::string_view name) {
  std::string safe;
  for (const char c : name) {
    const bool is_plain = std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-';
    safe += is_plain ? std::string(1, c) : '%' + to_hex({&c, 1});
  }
  return safe;
}

// Grey and RGB pixels only need a header to be a PNM file. Empty for any other mode.
std::string to_pnm(Bytes image) {
  check_encoded(Encoding{.kind = Kind::kPil}, image);
  const Bytes mode = image.substr(12, load<std::uint32_t>(image.data() + 8));
  if (mode != "L" && mode != "RGB") return {};
  return cat(mode == "L" ? "P5\n" : "P6\n", load<std::uint32_t>(image.data()), ' ',
             load<std::uint32_t>(image.data() + 4), "\n255\n", image.substr(12 + mode.size()));
}

}  // namespace

bool is_binary(const Encoding& encoding) {
  return encoding.kind == Kind::kBytes || encoding.kind >= Kind::kPil;
}

bool is_list(const Encoding& encoding) {
  return encoding.kind >= Kind::kPilList && encoding.kind <= Kind::kJpegArray;
}

std::vector<std::string> Extractor::extract(const std::string& sample, const Column& column,
                                            Bytes value) {
  const Kind kind = column.encoding.kind;
  const std::string stem = cat(sample, '.', escape(column.name));
  if (!is_list(column.encoding)) return {write(stem, kind == Kind::kPil, value)};
  std::vector<std::string> paths;
  for (const Bytes item : decode_list(column.encoding, value)) {
    paths.push_back(write(cat(stem, '.', paths.size()), kind == Kind::kPilList, item));
  }
  return paths;
}

std::string Extractor::write(const std::string& stem, bool is_raw_image, Bytes value) {
  const std::string pnm = is_raw_image ? to_pnm(value) : "";
  if (!pnm.empty()) value = pnm;
  const std::string name = cat(stem, '.', pnm.empty() ? suffix_of(value) : "pnm");
  if (!store_->create(name, BytesPayload(value))) {
    const auto existing = store_->get(name, Range::kToEnd);
    if (!existing || existing->data.view() != value) {
      throw AlreadyExists(cat(store_->url(name), ": a different file exists; use another folder"));
    }
  }
  return store_->url(name);
}

}  // namespace mdsio::cli
