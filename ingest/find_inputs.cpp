#include "ingest/find_inputs.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include <mdsio/warning.h>

#include "base/text.h"
#include "index/index_json.h"
#include "index/names.h"
#include "ingest/file_names.h"
#include "store/http/url.h"

namespace mdsio::records {
namespace {

namespace fs = std::filesystem;

// A canonical URL, equal for any two paths to one folder.
std::string identity_of(const Store& store) {
  const auto path = store.local_path({});
  std::error_code ignored;
  std::string url = path ? fs::weakly_canonical(*path, ignored).string() : store.url();
  return url.ends_with('/') ? url : url + '/';
}

bool matches(const std::vector<std::string>& patterns, const std::string& key) {
  const std::string name(basename_of(key));
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return ::fnmatch(pattern.c_str(), (pattern.find('/') == pattern.npos ? name : key).c_str(),
                     0) == 0;
  });
}

// Whether images or a tar's samples could go into a dataset with these columns.
bool may_take_files(const Columns& columns) {
  return columns.empty() || std::ranges::any_of(columns, [](const auto& column) {
           const auto& [name, encoding] = column;
           return name == kSampleKey || name == "txt" || name == "json" || name == "cls" ||
                  encoding == "bytes" || encoding == "jpeg" || encoding == "png";
         });
}

// What a dataset with these columns was made of, if that was tars or images.
std::optional<NamedAs> source_of(const Columns& columns) {
  if (columns.contains(std::string(kSampleKey))) return NamedAs::kArchive;
  const bool has_images = columns.contains("image") && columns.contains("path") &&
                          columns.size() == 2 + columns.count("label");
  return has_images ? std::optional(NamedAs::kImage) : std::nullopt;
}

class InputFinder {
 public:
  InputFinder(const Store& output, const InputOptions& options, const Columns& columns)
      : output_(identity_of(output)),
        options_(options),
        takes_files_(may_take_files(columns)),
        source_(source_of(columns)) {}

  void add(const std::string& given, const StorageOptions& storage) {
    if (given == "-") {
      File input(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "standard input");
      if (input.fd() < 0) throw_system_error(errno, input.path(), "read");
      found_.inputs.emplace_back("standard input", std::move(input));
      return;
    }
    if (given.empty()) throw InvalidArgument("the path of an input is empty");
    const auto store = Location(given).open(storage);
    if (const auto path = store->local_path({})) return add_local(given, *path, store);

    if (add_remote_file(given, storage)) return;
    if (net::Url::parse(given)) throw NotFound(cat(store->url(), ": there is no such file"));
    if (!add_folder(store->url(), store)) {
      throw NotFound(cat(store->url(), ": there is no such file or folder"));
    }
  }

  Inputs take() { return std::move(found_); }

 private:
  bool add_remote_file(const std::string& given, const StorageOptions& storage) {
    const bool is_web = net::Url::parse(given).has_value();
    const std::size_t end = std::min(is_web ? given.find_first_of("?#") : given.npos, given.size());
    const std::size_t slash = given.rfind('/', end - 1);
    if (slash + 1 == end || slash <= given.find("://") + 2) return false;
    std::shared_ptr<Store> parent;
    try {
      parent = Location(given.substr(0, slash) + given.substr(end)).open(storage);
    } catch (const InvalidArgument&) {
      return false;  // `given` is a whole container or repository.
    }
    const std::string key = given.substr(slash + 1, end - slash - 1);
    auto info = parent->stat(is_web ? net::percent_decode(key) : key);
    // Some stores show a folder as an empty object.
    if (!info || (info->size == 0 && !is_web && !parent->list(key + '/').empty())) return false;
    found_.inputs.emplace_back(parent->url(info->key), parent, *info, false);
    return true;
  }

  void add_local(const std::string& given, const fs::path& path,
                 const std::shared_ptr<Store>& store) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (error) throw_system_error(error.value(), given, "read");
    if (fs::is_directory(status)) {
      add_folder(given, store);
    } else if (!fs::is_regular_file(status)) {
      found_.inputs.emplace_back(given, File(path, O_RDONLY | O_NONBLOCK));
    } else {
      const auto parent = Location(path.parent_path()).open();
      auto info = parent->stat(path.filename().string());
      if (!info) throw_system_error(ENOENT, given, "read");
      found_.inputs.emplace_back(given, parent, std::move(*info), false);
    }
  }

  // These keep the files of deleted and changed rows, and a log that says which are live.
  void refuse_table_formats(const std::string& given, const std::vector<ObjectInfo>& files) const {
    for (const ObjectInfo& file : files) {
      const std::string_view folder = basename_of(folder_of(file.key));
      const char* format = folder == "_delta_log" ? "Delta"
                           : folder == ".hoodie"  ? "Hudi"
                           : folder == "metadata" && file.key.ends_with(".metadata.json")
                               ? "Iceberg"
                               : nullptr;
      if (format == nullptr || matches(options_.exclude, file.key)) continue;
      throw InvalidArgument(
          cat(printable(given), ": ", quote(folder_of(file.key)), " is the log of a table in the ",
              format,
              " format, whose files also hold deleted rows. Write its live rows to Parquet, or ",
              "read it with Spark and use dataframe_to_mds()"));
    }
  }

  // False if the folder has no file at all.
  bool add_folder(const std::string& given, const std::shared_ptr<Store>& store) {
    std::vector<ObjectInfo> files = store->list();
    std::ranges::sort(files, natural_less, &ObjectInfo::key);
    const std::string identity = identity_of(*store);
    Folders datasets, saved;
    for (const ObjectInfo& file : files) {
      if (is_our_name(file.key)) datasets.emplace(folder_of(file.key));
      if (basename_of(file.key) == "dataset_info.json") saved.emplace(folder_of(file.key));
    }
    if (identity != output_ && datasets.contains("") && store->stat(kIndexName)) {
      throw InvalidArgument(cat(given, ": this is a dataset. Pipe its samples in: mds cat ", given,
                                " | mds append DATASET -"));
    }
    const bool holds_output = identity != output_ && output_.starts_with(identity);
    refuse_table_formats(given, files);
    const std::size_t first = found_.inputs.size();
    for (const ObjectInfo& file : files) {
      if (holds_output && file.key.starts_with(output_.substr(identity.size()))) continue;
      const bool is_index = basename_of(file.key) == kIndexName &&
                            (datasets.contains(folder_of(file.key)) || identity == output_);
      const bool is_ours = is_index || is_our_name(file.key);
      if ((is_ours && identity == output_) || file.key.ends_with('/')) continue;
      const std::string name = cat(given, given.ends_with('/') ? "" : "/", file.key);
      const char* reason = is_ours ? "of an MDS dataset" : reason_to_pass_over(file.key, saved);
      if (reason != nullptr) {
        found_.passed_over[reason].push_back(printable(name));
      } else {
        found_.inputs.emplace_back(name, store, file, true);
      }
    }
    if (options_.format != InputFormat::kFile && options_.include.empty())
      pass_over_stray_files(given, first);
    return !files.empty();
  }

  // `saved` has the folders that Hugging Face's save_to_disk() has written.
  const char* reason_to_pass_over(const std::string& key, const Folders& saved) const {
    if (is_clutter(key)) return "hidden, temporary or documentation";
    if (matches(options_.exclude, key)) return "excluded";
    if (!options_.include.empty() && !matches(options_.include, key)) return "not included";
    const std::string_view name = basename_of(key);
    const bool is_state =
        name == "state.json" || (name.starts_with("cache-") && name.ends_with(".arrow"));
    return is_state && saved.contains(folder_of(key)) ? "Hugging Face's state or cache" : nullptr;
  }

  // Images and tars are a folder's data if it has no other, or if the dataset was made of them.
  void pass_over_stray_files(const std::string& given, std::size_t first) {
    std::vector<Input>& inputs = found_.inputs;
    const auto begin = inputs.begin() + static_cast<std::ptrdiff_t>(first);
    const auto has = [&](auto test) {
      return std::any_of(begin, inputs.end(),
                         [&](const Input& input) { return test(named_as(input.key())); });
    };
    const bool continues = has([&](NamedAs kind) { return kind == source_; });
    const bool takes_archives = takes_files_ && !has(is_records);
    const bool takes_images =
        takes_archives && !has([](NamedAs kind) { return kind == NamedAs::kArchive; });
    std::uint64_t stray_bytes = 0, taken_bytes = 0;
    bool has_captions = false;
    const auto is_stray = [&](const Input& input) {
      const NamedAs kind = named_as(input.key());
      const bool is_taken = continues                 ? kind == source_
                            : kind == NamedAs::kImage ? takes_images
                                                      : kind != NamedAs::kArchive || takes_archives;
      (is_taken ? taken_bytes : stray_bytes) += input.size();
      has_captions |= basename_of(input.key()).starts_with("metadata.");
      if (is_taken) return false;
      found_
          .passed_over[continues ? "not of the kind that the dataset was made of"
                                 : "images or tars beside other data"]
          .push_back(input.name());
      return true;
    };
    inputs.erase(std::remove_if(begin, inputs.end(), is_stray), inputs.end());
    if (continues || stray_bytes == 0 || (stray_bytes <= taken_bytes && !has_captions)) return;
    warn(cat(printable(given),
             ": its images or tars are passed over, and only the other files are taken. ",
             "For a dataset of those instead, name them with --include, as in --include '*.tar'",
             has_captions
                 ? ". To join images with their metadata file, write Parquet with Hugging Face's "
                   "load_dataset(\"imagefolder\")"
                 : ""));
  }

  std::string output_;
  const InputOptions& options_;
  bool takes_files_;
  std::optional<NamedAs> source_;
  Inputs found_;
};

}  // namespace

Inputs find_inputs(const std::vector<std::string>& given, const InputOptions& options,
                   const Store& output, const StorageOptions& output_storage,
                   const Columns& columns) {
  if (std::ranges::count(given, "-") > 1) {
    throw InvalidArgument("standard input can be named only once");
  }
  InputFinder finder(output, options, columns);
  const std::string url = output.url();
  for (const std::string& input : given) {
    // One service's credentials must not be sent to another.
    const bool shares =
        output.local_path({}) || input.starts_with(url.substr(0, url.find(':') + 1));
    finder.add(input, options.storage.value_or(shares ? output_storage : StorageOptions()));
  }
  return finder.take();
}

std::vector<std::string> names_in(const PassedOver& passed_over) {
  std::vector<std::string> names;
  for (const auto& [reason, files] : passed_over)
    names.insert(names.end(), files.begin(), files.end());
  std::ranges::sort(names, natural_less);
  return names;
}

}  // namespace mdsio::records
