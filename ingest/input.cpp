#include "ingest/input.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "base/text.h"
#include "base/wait.h"
#include "format/hash.h"
#include "ingest/file_names.h"
#include "store/access.h"

namespace mdsio::records {
namespace {

// A file that changes twice within one tick of the file system's clock keeps its modification time.
constexpr std::chrono::seconds kCoarsestClock{2};

}  // namespace

Input::Input(std::string_view name, std::shared_ptr<Store> store, ObjectInfo info, bool in_folder)
    : name_(printable(name)),
      store_(std::move(store)),
      info_(std::move(info)),
      in_folder_(in_folder),
      settled_(info_.modified + kCoarsestClock < now()),
      partition_(partition_of(store_->url(), info_.key).view()) {}

Input::Input(std::string_view name, File pipe)
    : name_(printable(name)), pipe_(std::make_unique<Pipe>(Pipe{std::move(pipe)})) {}

std::string Input::url() const { return pipe_ ? "" : store_->url(info_.key); }

std::string Input::stamp() const {
  return settled_ && !info_.tag.empty() ? short_hash(cat(url(), '\n', info_.size, '\n', info_.tag))
                                        : "";
}

Ending Input::read(const ByteSink& sink) {
  if (pipe_) {
    read_pipe(sink);
    return Ending::kFinal;
  }
  if (download_) {
    download_->read({}, sink);
    return Ending::kOpen;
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

std::string Input::local_file() {
  const auto path_of = [](const Scratch& scratch) { return cat("/dev/fd/", scratch.file().fd()); };
  if (pipe_) {
    read_pipe([](Bytes /*kept*/) {});
    return path_of(*pipe_->kept);
  }
  if (const auto path = store_->local_path(info_.key)) return path->string();
  if (!download_) {
    auto download = std::make_unique<Scratch>();
    read([&](Bytes bytes) { download->append(bytes); });
    download_ = std::move(download);
  }
  return path_of(*download_);
}

std::string short_hash(const std::string& text) {
  return text.empty() ? text : hash_hex("xxh3_64", text);
}

}  // namespace mdsio::records
