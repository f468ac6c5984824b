#include "ingest/input.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include "base/text.h"
#include "base/wait.h"
#include "index/index_json.h"
#include "index/names.h"
#include "ingest/sniff.h"
#include "store/access.h"
#include "store/http/url.h"

namespace mdsio::records {
namespace {

namespace fs = std::filesystem;

// A file that changes twice within one tick of the file system's clock keeps its modification time.
constexpr std::chrono::seconds kCoarsestClock{2};

// A canonical URL, equal for any two paths to one folder.
std::string identity_of(const Store& store) {
  const auto path = store.local_path({});
  std::error_code ignored;
  std::string url = path ? fs::weakly_canonical(*path, ignored).string() : store.url();
  return url.ends_with('/') ? url : url + '/';
}

class InputFinder {
 public:
  explicit InputFinder(const Store& output) : output_(identity_of(output)) {}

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

  // False if the folder has no file at all.
  bool add_folder(const std::string& given, const std::shared_ptr<Store>& store) {
    std::vector<ObjectInfo> files = store->list();
    std::ranges::sort(files, natural_less, &ObjectInfo::key);
    const std::string identity = identity_of(*store);
    std::set<std::string, std::less<>> datasets;
    for (const ObjectInfo& file : files) {
      if (is_our_name(file.key)) datasets.emplace(folder_of(file.key));
    }
    if (identity != output_ && datasets.contains("") && store->stat(kIndexName)) {
      throw InvalidArgument(cat(given, ": this is a dataset. Pipe its samples in: mds cat ", given,
                                " | mds append DATASET -"));
    }
    const bool holds_output = identity != output_ && output_.starts_with(identity);
    for (ObjectInfo& file : files) {
      if (holds_output && file.key.starts_with(output_.substr(identity.size()))) continue;
      const bool is_index = basename_of(file.key) == kIndexName &&
                            (datasets.contains(folder_of(file.key)) || identity == output_);
      const bool is_ours = is_index || is_our_name(file.key);
      if ((is_ours && identity == output_) || file.key.ends_with('/')) continue;
      const std::string name = cat(given, given.ends_with('/') ? "" : "/", file.key);
      if (is_ours || is_clutter(file.key)) {
        found_.ignored.push_back(printable(name));
      } else {
        found_.inputs.emplace_back(name, store, std::move(file), true);
      }
    }
    return !files.empty();
  }

  std::string output_;
  Inputs found_;
};

}  // namespace

Input::Input(std::string_view name, std::shared_ptr<Store> store, ObjectInfo info, bool in_folder)
    : name_(printable(name)),
      store_(std::move(store)),
      info_(std::move(info)),
      in_folder_(in_folder),
      settled_(info_.modified + kCoarsestClock < now()) {}

Input::Input(std::string_view name, File pipe)
    : name_(printable(name)), pipe_(std::make_unique<Pipe>(Pipe{std::move(pipe)})) {}

std::string Input::url() const { return pipe_ ? "" : store_->url(info_.key); }

std::string Input::version() const {
  return settled_ && !info_.tag.empty() ? cat(url(), '\n', info_.size, '\n', info_.tag) : "";
}

Ending Input::read(const ByteSink& sink) {
  if (pipe_) {
    read_pipe(sink);
    return Ending::kFinal;
  }
  const bool is_local = store_->local_path({}).has_value();
  store_->read(info_.key, {.length = is_local ? info_.size : Range::kToEnd},
               [&](std::uint64_t /*offset*/, Bytes bytes) {
                 check_interrupt();
                 sink(bytes);
               });
  const auto after = is_local ? store_->stat(info_.key) : std::nullopt;
  return after && after->size > info_.size ? Ending::kGrowing : Ending::kOpen;
}

void Input::read_pipe(const ByteSink& sink) {
  Pipe& pipe = *pipe_;
  if (pipe.kept) pipe.kept->read({}, sink);
  if (!pipe.keeps) pipe.kept.reset();
  Buffer bytes(kRowGroupBytes);
  while (!pipe.ended) {
    check_interrupt();
    pollfd wanted{.fd = pipe.file.fd(), .events = POLLIN};
    if (::poll(&wanted, 1, kPollInterval.count()) <= 0) continue;
    const ssize_t count = ::read(pipe.file.fd(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR && errno != EAGAIN) throw_system_error(errno, name_, "read");
    pipe.ended = count == 0;
    if (count <= 0) continue;
    const Bytes fresh = bytes.view().substr(0, count);
    if (pipe.keeps) (pipe.kept ? *pipe.kept : pipe.kept.emplace()).append(fresh);
    sink(fresh);
  }
}

Input::LocalFile Input::local_file() {
  const auto path_of = [](const Scratch& scratch) { return cat("/dev/fd/", scratch.file().fd()); };
  if (pipe_) {
    read_pipe([](Bytes /*kept*/) {});
    return {path_of(*pipe_->kept)};
  }
  if (const auto path = store_->local_path(info_.key)) return {path->string()};
  auto download = std::make_unique<Scratch>();
  read([&](Bytes bytes) { download->append(bytes); });
  return {path_of(*download), std::move(download)};
}

Inputs find_inputs(const std::vector<std::string>& given, const InputOptions& options,
                   const Store& output, const StorageOptions& output_storage) {
  if (std::ranges::count(given, "-") > 1) {
    throw InvalidArgument("standard input can be named only once");
  }
  InputFinder finder(output);
  const std::string url = output.url();
  for (const std::string& input : given) {
    // One service's credentials must not be sent to another.
    const bool shares =
        output.local_path({}) || input.starts_with(url.substr(0, url.find(':') + 1));
    finder.add(input, options.storage.value_or(shares ? output_storage : StorageOptions()));
  }
  return finder.take();
}

}  // namespace mdsio::records
