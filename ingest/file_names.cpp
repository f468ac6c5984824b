#include "ingest/file_names.h"

#include <algorithm>
#include <initializer_list>
#include <map>

#include "index/names.h"
#include "store/http/url.h"

namespace mdsio::records {
namespace {

bool is_partition(std::string_view folder) {
  return folder.find('=') != folder.npos && folder[0] != '=';
}

}  // namespace

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

std::string suffix_of(std::string_view path) {
  std::string name = net::lower(basename_of(path));
  for (std::size_t dot = name.rfind('.'); dot != name.npos; dot = name.rfind('.')) {
    std::string suffix = name.substr(dot + 1);
    if (!is_one_of(suffix, {"gz", "gzip", "zst", "zstd", "bz2", "lz4", "xz"})) return suffix;
    name.resize(dot);
  }
  return {};
}

NamedAs named_as(std::string_view path) {
  const std::string suffix = suffix_of(path);
  if (is_one_of(suffix, {"jsonl", "json", "ndjson", "jsonlines", "ldjson", "jl"}))
    return NamedAs::kJson;
  if (is_one_of(suffix, {"csv", "tsv", "tab"})) return NamedAs::kCsv;
  if (is_one_of(suffix, {"txt", "text"})) return NamedAs::kText;
  if (is_one_of(suffix, {"parquet", "pq", "arrow", "arrows", "feather"})) return NamedAs::kTable;
  if (is_one_of(suffix, {"tar", "tgz"})) return NamedAs::kArchive;
  if (image_type_of(suffix)) return NamedAs::kImage;
  return is_one_of(suffix, {"avro", "h5", "hdf5", "npy", "npz", "orc", "pdf", "tfrecord", "xls",
                            "xlsx", "zip"})
             ? NamedAs::kBinary
             : NamedAs::kUnknown;
}

bool holds_many_rows(std::string_view path) {
  return is_records(named_as(path)) && !is_one_of(suffix_of(path), {"json", "txt", "text"});
}

std::optional<RowField::Type> image_type_of(std::string_view suffix) {
  if (suffix == "png") return RowField::Type::kPng;
  const bool is_image =
      is_one_of(suffix, {"jpg", "jpeg", "webp", "bmp", "gif", "tif", "tiff", "ppm", "pgm"});
  return is_image ? std::optional(RowField::Type::kJpeg) : std::nullopt;
}

bool is_clutter(std::string_view path) {
  const std::string name = net::lower(basename_of(path));
  while (!path.empty()) {
    const std::string_view part = net::take_until(path, '/');
    const bool is_partition_folder = !path.empty() && part.starts_with('_') && is_partition(part);
    if (part.find_first_of("._#~") == 0 && !is_partition_folder) return true;
  }
  const std::string_view stem = std::string_view(name).substr(0, name.find('.'));
  return name.ends_with('~') || is_one_of(name, {"thumbs.db", "desktop.ini"}) ||
         is_one_of(name, {"dataset_info.json", "dataset_infos.json", "dataset_dict.json"}) ||
         (is_one_of(stem, {"readme", "license"}) && named_as(name) != NamedAs::kJson) ||
         is_one_of(suffix_of(name), {"tmp", "temp", "part", "partial", "filepart", "crdownload",
                                     "download", "inprogress", "_copying_", "swp", "bak", "crc"});
}

Buffer partition_of(std::string_view above, std::string_view path) {
  std::map<std::string, std::string> values;  // The innermost folder wins.
  const auto add = [&](std::string_view folder) {
    const std::string key = net::percent_decode(net::take_until(folder, '='));
    values.emplace(key, net::percent_decode(folder));
  };
  for (path = folder_of(path); !path.empty(); path = folder_of(path)) {
    if (is_partition(basename_of(path))) add(basename_of(path));
  }
  while (above.ends_with('/')) above.remove_suffix(1);
  for (; is_partition(basename_of(above)); above = folder_of(above)) add(basename_of(above));
  Buffer fields;
  for (const auto& [key, value] : values) {
    const bool is_null = value == "__HIVE_DEFAULT_PARTITION__" || value == "NULL";
    append_field(fields, is_null ? RowField{RowField::Type::kJson, key, "null"}
                                 : RowField{RowField::Type::kCell, key, value});
  }
  return fields;
}

}  // namespace mdsio::records
