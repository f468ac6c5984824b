#include "reader/cache/piece_loader.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <deque>

#include "base/text.h"
#include "reader/cache/memory_budget.h"
#include "reader/cache/recovery.h"

namespace mdsio {
namespace {

using Form = CacheKey::Form;
using Kind = ShardLayout::Kind;
using Work = Fetcher::Work;

// A longer request hides a store's delay better, but one connection carries only so much.
constexpr std::uint64_t kMaxRequestBytes = 8 << 20;

std::uint64_t raw_size(const Piece& piece) { return piece.raw_end - piece.raw_begin; }
std::uint64_t stored_size(const Piece& piece) { return piece.zip_end - piece.zip_begin; }

bool is_in_cache(const ShardCache& cache, const ShardHandle& handle, const OpenShard& open,
                 std::uint32_t number, Form form) {
  const Piece& piece = open.layout.pieces()[number];
  if (form == Form::kStored && !open.layout.file().entry.zip) return false;
  return CachedFile::exists(cache.path_of(handle.number, open.key(number, form)),
                            form == Form::kRaw ? raw_size(piece) : stored_size(piece));
}

// One piece of one shard, for whoever has its Work.
struct PieceJob {
  Fetcher& fetcher;
  const ShardHandle& handle;
  OpenShard& open;
  std::uint32_t number;

  const ShardFile& file() const { return open.layout.file(); }
  const Piece& piece() const { return open.layout.pieces()[number]; }
  std::filesystem::path path(Form form) const {
    return fetcher.cache().path_of(handle.number, open.key(number, form));
  }
  bool is_cached(Form form) const {
    return is_in_cache(fetcher.cache(), handle, open, number, form);
  }
  std::shared_ptr<LoadedPiece> holder() const {
    const auto lock = fetcher.cache().lock();
    std::shared_ptr<LoadedPiece> held = open.slots[number].piece.lock();
    return held && !held->is_ready() ? held : nullptr;
  }

  void set_ready(LoadedPiece& held, std::optional<CachedFile> cached,
                 const PieceBuffer& raw) const {
    held.bytes = cached ? cached->bytes() : raw.view();
    held.home = cached ? LoadedPiece::Home::kCache : LoadedPiece::Home::kMemory;
    if (!cached) held.memory = raw.owner;
    held.cached = std::move(cached);
    held.config = file().entry.config;
    held.ready.store(true, std::memory_order_release);
  }

  // False if the cache has no good file of it. A damaged one is removed.
  bool load_raw() const {
    const std::shared_ptr<LoadedPiece> held = holder();
    if (!held) return is_cached(Form::kRaw);
    if (fetcher.placement().in_memory(file())) return read_from_cache(*held);
    std::atomic<std::int64_t>& checked = open.slots[number].checked_file;
    const std::filesystem::path name = path(Form::kRaw);
    auto cached = CachedFile::open(
        name, raw_size(piece()), [&](Bytes bytes, std::uint64_t seal, std::int64_t modified) {
          if (checked == modified || open.layout.is_intact(number, bytes, seal)) {
            checked = modified;
            return true;
          }
          ::unlink(name.c_str());
          return false;
        });
    if (!cached) return false;
    fetcher.cache().count_lookup(handle, true);
    set_ready(*held, std::move(cached), {});
    return true;
  }

  bool read_from_cache(LoadedPiece& held) const {
    if (!is_cached(Form::kRaw)) return false;
    const PieceBuffer raw = fetcher.cache().buffers()->take_piece(raw_size(piece()));
    const auto seal =
        CachedFile::read(path(Form::kRaw), raw.bytes, fetcher.placement().bypasses_page_cache);
    if (!seal || !open.layout.is_intact(number, raw.view(), *seal)) {
      ::unlink(path(Form::kRaw).c_str());
      return false;
    }
    fetcher.cache().count_lookup(handle, true);
    set_ready(held, std::nullopt, raw);
    return true;
  }

  PieceBuffer decode(Bytes stored) const {
    PieceBuffer raw = fetcher.cache().buffers()->take_piece(raw_size(piece()));
    open.layout.decode(number, stored, raw.bytes);
    return raw;
  }

  // Puts a checked piece where the placement says.
  void place(const PieceBuffer& raw) const {
    const Placement& placement = fetcher.placement();
    const bool in_memory = placement.in_memory(file());
    const std::shared_ptr<LoadedPiece> held = holder();
    if (held && in_memory) set_ready(*held, std::nullopt, raw);
    DiskCache::Stored stored;
    if (!in_memory ||
        (file().remote && !file().entry.zip && placement.keeps_download(open.layout))) {
      const bool is_transient =
          placement.is_iteration && (!file().remote || placement.keeps_stored(file()));
      stored =
          fetcher.store(handle, {.key = open.key(number),
                                 .bytes = raw.view(),
                                 .seal = open.layout.seal(number, raw.view()),
                                 .queue = is_transient ? CacheQueue::kTransient : CacheQueue::kKept,
                                 .is_wanted_mapped = held && !in_memory});
    }
    if (!held || in_memory) return;
    if (!stored.file && placement.is_iteration) reserve_memory(*held, raw.bytes.size());
    set_ready(*held, std::move(stored.file), raw);
  }

  void reserve_memory(LoadedPiece& held, std::uint64_t bytes) const {
    const std::uint64_t limit =
        fetcher.cache().table().memory_limit() / fetcher.placement().processes;
    held.reservation = MemoryBudget::get().reserve(bytes, limit);
    if (held.reservation) return;
    throw StoreError(cat(printable(file().url()), ": the cache at ",
                         path(Form::kRaw).parent_path().parent_path().string(),
                         " takes no more pieces, and those in use pass this process's ",
                         format_size(limit), " of memory. Raise cache_limit or free its disk, or ",
                         "lower shuffle_window or shuffle_block_size"));
  }

  void load_local() const {
    const Piece& where = piece();
    const PieceBuffer stored = fetcher.cache().buffers()->take_piece(stored_size(where));
    const File local(*file().store->local_path(file().entry.zip->basename), O_RDONLY | O_NONBLOCK);
    file().check_size(local.size());
    const PieceBuffer raw =
        decode(stored.view().substr(0, local.read_at(where.zip_begin, stored.bytes)));
    if (!open.layout.has_checksums() && !has_hash(file().entry)) {
      fetcher.cache().confirm(handle.number, {.modified = file().stat().modified});
    }
    place(raw);
  }

  // If the cached file is damaged, it is removed, and the piece is downloaded the next time.
  void load_stored() const {
    const std::filesystem::path name = path(Form::kStored);
    const PieceBuffer stored = fetcher.cache().buffers()->take_piece(stored_size(piece()));
    const auto seal = CachedFile::read(name, stored.bytes, fetcher.placement().bypasses_page_cache);
    std::optional<PieceBuffer> raw;
    try {
      if (seal) raw = decode(stored.view());
    } catch (const CorruptData&) {  // Ignored: the store's bytes decide.
    }
    if (raw) return place(*raw);
    ::unlink(name.c_str());
  }
};

// One request, which hands each piece to a job as soon as it has arrived.
class Download {
 public:
  Download(Fetcher& fetcher, ShardHandle handle, std::shared_ptr<OpenShard> open, Urgency urgency,
           std::uint32_t first)
      : fetcher_(fetcher),
        handle_(std::move(handle)),
        open_(std::move(open)),
        urgency_(urgency),
        number_(first),
        begin_(piece().zip_begin),
        at_(begin_),
        end_(begin_) {}

  std::uint32_t next_number() const { return number_ + works_.size(); }
  std::uint64_t bytes() const { return end_ - begin_; }

  void add(std::shared_ptr<Work> work) {
    const Piece& added = open_->layout.pieces()[next_number()];
    end_ = added.zip_end;
    work->begin(stored_size(added));
    works_.push_back(std::move(work));
  }

  static void start(const std::shared_ptr<Download>& self) {
    const ShardFile& file = self->open_->layout.file();
    self->fetcher_.read(
        file, file.entry.file().basename,
        self->is_whole() ? Range{} : Range{self->begin_, self->bytes()},
        {.on_object = [self](const ObjectInfo& info) { self->object_ = info; },
         .on_bytes = [self](std::uint64_t offset, Bytes bytes) { self->receive(offset, bytes); },
         .on_done = [self](std::exception_ptr error) { self->finish(std::move(error)); }});
  }

 private:
  const Piece& piece() const { return open_->layout.pieces()[number_]; }
  bool is_whole() const { return open_->layout.kind() == Kind::kWhole; }

  void receive(std::uint64_t offset, Bytes bytes) {
    const ShardFile& file = open_->layout.file();
    if (object_) file.check_size(object_->size);
    if (offset != at_ || at_ + bytes.size() > end_) {
      if (!is_whole()) throw RangesIgnored();
      file.throw_damaged(cat("it has more than the ", end_, " bytes that the index says"));
    }
    while (!bytes.empty()) {
      const std::uint64_t filled = at_ - piece().zip_begin;
      if (filled == 0) buffer_ = fetcher_.cache().buffers()->take_piece(stored_size(piece()));
      const std::size_t count = bytes.copy(&buffer_.bytes[filled], buffer_.bytes.size() - filled);
      bytes.remove_prefix(count);
      at_ += count;
      // A whole file may yet turn out to be too long.
      if (at_ == piece().zip_end && !is_whole()) hand_over();
    }
  }

  void hand_over() {
    const IndexWatch::Sighting seen{.modified = object_ ? object_->modified : Time()};
    fetcher_.run(urgency_, handle_, open_,
                 [&fetcher = fetcher_, handle = handle_, open = open_, number = number_++,
                  stored = std::move(buffer_), seen, work = std::move(works_.front())] {
                   take_download(fetcher, handle, *open, number, stored, seen);
                 });
    works_.pop_front();
  }

  void finish(std::exception_ptr error) {
    if (!error && at_ == end_) {
      if (is_whole()) hand_over();
      return;
    }
    buffer_ = {};
    fetcher_.run(urgency_, handle_, open_,
                 [error = std::move(error), open = open_, works = std::exchange(works_, {})] {
                   if (error) std::rethrow_exception(error);
                   const ShardFile& file = open->layout.file();
                   file.throw_damaged(cat("it has fewer than the ", file.entry.file().bytes,
                                          " bytes that the index says"));
                 });
  }

  Fetcher& fetcher_;
  const ShardHandle handle_;
  const std::shared_ptr<OpenShard> open_;
  const Urgency urgency_;
  std::uint32_t number_;                     // Of the piece that is arriving.
  std::deque<std::shared_ptr<Work>> works_;  // Of that piece and the rest.
  std::uint64_t begin_, at_, end_;
  PieceBuffer buffer_;
  std::optional<ObjectInfo> object_;
};

// One call of load_pieces().
class Loading {
 public:
  Loading(Fetcher& fetcher, const ShardHandle& handle, const std::shared_ptr<OpenShard>& open,
          Urgency urgency)
      : fetcher_(fetcher),
        handle_(handle),
        open_(open),
        urgency_(urgency),
        file_(open->layout.file()),
        in_memory_(fetcher.placement().in_memory(file_)),
        only_caches_(urgency == Urgency::kAhead && !in_memory_) {}

  // False if it could not be started.
  bool start(std::uint32_t number) {
    bool is_busy = false;
    const std::shared_ptr<Work> work = try_work(number, is_busy);
    if (!work) return is_busy || only_caches_;
    const PieceJob job{fetcher_, handle_, *open_, number};
    const bool uses_cache = file_.remote || !in_memory_;
    if (uses_cache) {
      if (const auto started = start_from_cache(job, work)) return *started;
    }
    const bool is_near = !file_.remote || job.is_cached(Form::kStored);
    if (is_near ? !fetcher_.can_run(urgency_)
                : !joins(number) && !fetcher_.can_download(urgency_)) {
      return false;
    }
    if (!(is_near && in_memory_)) {
      if (!work->claim(open_->key(number), stored_size(job.piece()))) return only_caches_;
      // Another process may have finished it between the first look and the claim.
      if (const auto started = start_from_cache(job, work)) return *started;
    }
    if (!file_.remote) {
      if (uses_cache) fetcher_.cache().count_lookup(handle_, false);
      run(number, work, &PieceJob::load_local);
    } else if (is_near || job.is_cached(Form::kStored)) {
      fetcher_.cache().count_lookup(handle_, true);
      run(number, work, &PieceJob::load_stored);
    } else {
      fetcher_.cache().count_lookup(handle_, false);
      if (!joins(number)) flush();
      if (!download_)
        download_ = std::make_shared<Download>(fetcher_, handle_, open_, urgency_, number);
      download_->add(work);
    }
    return true;
  }

  // Lengthens the last request by pieces that nobody has or is fetching.
  void extend(const Sequel& sequel) {
    if (!download_) return;
    const std::uint64_t limit = std::min(download_->bytes() + sequel.bytes, kMaxRequestBytes);
    for (std::uint32_t number = download_->next_number(); number < sequel.end; ++number) {
      const PieceJob job{fetcher_, handle_, *open_, number};
      if (download_->bytes() + stored_size(job.piece()) > limit) return;
      bool is_busy = false;
      const std::shared_ptr<Work> work = try_work(number, is_busy);
      if (!work || !work->claim(open_->key(number), 0) || job.is_cached(Form::kRaw) ||
          job.is_cached(Form::kStored)) {
        return;
      }
      download_->add(work);
    }
  }

  void flush() {
    if (download_) Download::start(std::exchange(download_, nullptr));
  }

 private:
  std::shared_ptr<Work> try_work(std::uint32_t number, bool& is_busy) {
    OpenShard::Slot& slot = open_->slots[number];
    std::shared_ptr<LoadedPiece> held;  // Freed after the lock is released.
    const auto lock = fetcher_.cache().lock();
    held = slot.piece.lock();
    is_busy = slot.is_busy || (held && held->is_ready());
    return is_busy ? nullptr : fetcher_.try_work({open_, &slot});
  }

  bool joins(std::uint32_t number) const {
    return download_ && download_->next_number() == number &&
           download_->bytes() + stored_size(open_->layout.pieces()[number]) <= kMaxRequestBytes;
  }

  // Nothing if the cache lacks the decompressed piece; else whether it is seen to.
  std::optional<bool> start_from_cache(const PieceJob& job, const std::shared_ptr<Work>& work) {
    if (urgency_ == Urgency::kNow) {
      if (!job.load_raw()) return std::nullopt;
      work->begin(0);
      return true;
    }
    // One process reads a piece from the disk, checks it and keeps it from being evicted. The
    // others map only the pieces that they turn out to need.
    if (!in_memory_ && CachedFile::is_in_use(job.path(Form::kRaw))) return true;
    if (!job.is_cached(Form::kRaw)) return std::nullopt;
    if (!fetcher_.can_run(urgency_)) return false;
    run(job.number, work, &PieceJob::load_raw);
    return true;
  }

  template <class Method>
  void run(std::uint32_t number, const std::shared_ptr<Work>& work, Method method) {
    work->begin(0);
    fetcher_.run(
        urgency_, handle_, open_,
        [&fetcher = fetcher_, handle = handle_, open = open_, number, method, work] {
          (PieceJob{fetcher, handle, *open, number}.*method)();
        },
        /*may_run_here=*/true);
  }

  Fetcher& fetcher_;
  const ShardHandle& handle_;
  const std::shared_ptr<OpenShard>& open_;
  const Urgency urgency_;
  const ShardFile& file_;
  const bool in_memory_, only_caches_;
  std::shared_ptr<Download> download_;  // Being put together.
};

}  // namespace

bool load_pieces(Fetcher& fetcher, const ShardHandle& handle,
                 const std::shared_ptr<OpenShard>& open, std::span<const WantedPiece> wanted,
                 Urgency urgency, Sequel sequel) {
  std::vector<std::uint32_t> missing;
  for (const WantedPiece& piece : wanted) {
    if (!piece.is_ready()) missing.push_back(piece.number);
  }
  std::ranges::sort(missing);
  Loading loading(fetcher, handle, open, urgency);
  bool all = true;
  for (const std::uint32_t number : missing) {
    all = loading.start(number) && all;
    if (!all && !(fetcher.can_download(urgency) && fetcher.can_run(urgency))) break;
  }
  if (all && fetcher.cache_works()) loading.extend(sequel);
  loading.flush();
  return all;
}

bool is_at_hand(const ShardCache& cache, const ShardHandle& handle, const OpenShard& open,
                std::uint32_t number) {
  std::shared_ptr<LoadedPiece> held;
  {
    const auto lock = cache.lock();
    held = open.slots[number].piece.lock();
  }
  return (held && held->is_ready()) || is_in_cache(cache, handle, open, number, Form::kRaw) ||
         is_in_cache(cache, handle, open, number, Form::kStored);
}

void take_download(Fetcher& fetcher, const ShardHandle& handle, OpenShard& open,
                   std::uint32_t number, const PieceBuffer& stored,
                   const IndexWatch::Sighting& seen) {
  const PieceJob job{fetcher, handle, open, number};
  const ShardFile& file = job.file();
  const bool has_hash_of_its_own = open.layout.kind() == Kind::kWhole && has_hash(file.entry);
  if (!open.layout.has_checksums() && !has_hash_of_its_own) {
    fetcher.cache().confirm(handle.number, seen);
  }
  if (!file.entry.zip) {
    open.layout.decode(number, stored.view(), {});
    return job.place(stored);
  }
  // A piece that nobody holds yet waits compressed, and is checked when it is decompressed.
  const bool keeps_stored =
      fetcher.placement().keeps_stored(file) && fetcher.placement().keeps_download(open.layout);
  const bool is_needed = !keeps_stored || job.holder() || open.layout.kind() == Kind::kWhole;
  const PieceBuffer raw = is_needed ? job.decode(stored.view()) : PieceBuffer();
  if (is_needed) job.place(raw);
  if (keeps_stored) fetcher.store(handle, {open.key(number, Form::kStored), stored.view()});
}

}  // namespace mdsio
