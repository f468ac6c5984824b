// 1. Choose the file: the stream's own, or a good copy of it in `local`. A local one is opened now.
// 2. Name it in the cache. Without a strong hash, that takes its version from the store.
// 3. Read its description, from the cache or else from the store.
#include "reader/cache/shard_opener.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"
#include "format/hash.h"
#include "format/layout.h"
#include "reader/cache/piece_loader.h"
#include "reader/cache/recovery.h"
#include "store/local/local_store.h"

namespace mdsio {
namespace {

namespace fs = std::filesystem;

// A process can have only so many mappings, and a file this small is read as quickly as mapped.
constexpr std::uint64_t kLargestCopied = 64 << 10;

// Block checksums end with their own checksum. If that were the seal, a cached copy whose seal is
// not yet written would pass for a whole one.
std::uint64_t seal_of(Bytes description) { return ~checksum(description); }

// Only a hash can show that a file which another tool left in `folder` is this very shard.
bool has_copy(const fs::path& folder, const FileRecord& record, const ShardFile& file) {
  const std::string hash = file.hash_for(record);
  if (hash.empty() || record.bytes == 0) return false;
  try {
    const auto copy = File::open_if_exists(folder / record.basename, O_RDONLY | O_NONBLOCK);
    if (!copy || copy->size() != record.bytes) return false;
    const auto hasher = Hasher::create(hash);
    const Mapping mapping(*copy, record.bytes);
    read_mapped(mapping.bytes(), [&] { hasher->update(mapping.bytes()); });
    return record.hashes.find(hash) == hasher->hex();
  } catch (const StoreError&) {
    return false;
  }
}

// Mosaic's cache holds shards uncompressed, and a writer's `keep_local` as they are stored.
void prefer_copy(const fs::path& folder, ShardFile& file) {
  if (has_copy(folder, file.entry.raw, file)) {
    file.entry.zip.reset();
  } else if (!file.entry.zip || !has_copy(folder, *file.entry.zip, file)) {
    return;
  }
  file.store = open_local_store(folder.string());
  file.remote = false;
  file.is_verified = true;
  file.ignores_ranges = std::make_shared<std::atomic<bool>>();
}

ShardId id_by_version(const ShardFile& file, const ObjectInfo& info, const ShardTable& table) {
  if (is_named_by_hash(file.entry)) return shard_id(file.entry, "");
  const auto time = info.modified.time_since_epoch().count();
  // If the store cannot tell one state of a file from another, no later run may use this copy.
  const std::string version = info.tag.empty() && time == 0 ? table.token() : cat(info.tag, time);
  return shard_id(file.entry, cat(file.url(), '\n', version));
}

std::shared_ptr<LoadedPiece> map_in_place(const ShardFile& file) {
  const FileRecord& record = file.entry.raw;
  const File opened(*file.store->local_path(record.basename), O_RDONLY | O_NONBLOCK);
  file.check_size(opened.size());
  auto piece = std::make_shared<LoadedPiece>();
  if (record.bytes <= kLargestCopied) {
    const auto copy = std::make_shared<Buffer>(record.bytes);
    file.check_size(opened.read_at(0, {copy->data(), copy->size()}));
    piece->bytes = copy->view();
    piece->memory = copy;
  } else {
    const auto mapping = std::make_shared<Mapping>(opened, record.bytes);
    mapping->prefer_huge_pages();
    piece->bytes = mapping->bytes();
    piece->memory = mapping;
    piece->home = LoadedPiece::Home::kInPlace;
  }
  piece->config = file.entry.config;
  piece->ready = true;
  return piece;
}

void check_when_mapped(const ShardLayout& layout, Bytes shard) {
  const ShardFile& file = layout.file();
  if (!file.is_verified && !layout.has_checksums() && layout.pending_hash().empty() &&
      !file.hash_for(file.entry.raw).empty()) {
    file.check_hash(shard);
  }
  layout.check_in_place(shard, 0, 4);
  layout.check_count(shard);
}

// One step of opening, by whoever has the shard's Work.
class Opening : public std::enable_shared_from_this<Opening> {
 public:
  Opening(Fetcher& fetcher, ShardHandle handle, Urgency urgency,
          std::shared_ptr<Fetcher::Work> work)
      : fetcher_(fetcher),
        cache_(fetcher.cache()),
        handle_(std::move(handle)),
        urgency_(urgency),
        work_(std::move(work)) {}

  void advance() {
    {
      const auto lock = cache_.lock();
      const ShardState& state = *handle_.state;
      file_ = state.file ? *state.file : cache_.file_of(handle_.number, state.successor);
      id_ = state.id;
      as_whole_ = state.as_whole;
      is_chosen_ = state.file.has_value();
      is_successor_ = state.successor.has_value();
    }
    const fs::path& local = cache_.table().stream_of(handle_.number).cache_folder;
    const auto is_in_local = [&](const FileRecord& record) {
      return !local.empty() && ::access((local / record.basename).c_str(), F_OK) == 0;
    };
    if (is_chosen_ ||
        (file_.remote && !is_in_local(file_.entry.raw) && !is_in_local(file_.entry.file()))) {
      run_or_recover(cache_, handle_, nullptr, [&] { open_remote(); });
    } else if (urgency_ == Urgency::kNow && !file_.remote) {
      work_->begin(0);  // Opening a local file is quicker than waking a thread.
      run_or_recover(cache_, handle_, nullptr, [&] { open_local(); });
    } else if (fetcher_.can_run(urgency_)) {
      work_->begin(0);
      then([this, local] {
        if (file_.remote) prefer_copy(local, file_);
        if (file_.is_verified) cache_.count_lookup(handle_, true);
        file_.remote ? remember() : open_local();
      });
    }
  }

 private:
  // Runs `job` on another thread, and then releases the Work.
  void then(std::function<void()> job) {
    fetcher_.run(
        urgency_, handle_, nullptr,
        [self = shared_from_this(), work = std::move(work_), job = std::move(job)] { job(); });
  }

  void remember() {
    const auto lock = cache_.lock();
    handle_.state->file = file_;
    handle_.state->id = id_;
  }

  // A successor has a name of its own, and the index that named it has just been read.
  void confirm(const IndexWatch::Sighting& seen) {
    if (!is_successor_ && !file_.is_verified) cache_.confirm(handle_.number, seen);
  }

  void publish(const std::shared_ptr<OpenShard>& open) {
    const auto lock = cache_.lock();
    if (open->only_piece) open->slots[0].piece = open->only_piece;
    handle_.state->open = open;
  }

  std::shared_ptr<OpenShard> make(Bytes description) const {
    return std::make_shared<OpenShard>(ShardLayout(file_, description, as_whole_), *id_);
  }

  void open_local() {
    file_.prefer_existing();
    file_.check_entry();
    const auto piece = file_.entry.zip ? nullptr : map_in_place(file_);
    const ObjectInfo info = file_.stat();
    id_ = id_by_version(file_, info, cache_.table());
    std::string description;
    if (const auto where = ShardLayout::description_of(file_, as_whole_)) {
      try {
        file_.store->read(where->key, where->range,
                          [&](std::uint64_t /*offset*/, Bytes bytes) { description += bytes; });
      } catch (const NotFound&) {
        if (file_.entry.zip) throw;
      }
    }
    confirm({.modified = info.modified});
    const std::shared_ptr<OpenShard> open = make(description);
    if (piece && piece->home == LoadedPiece::Home::kInPlace && !fetcher_.placement().is_iteration) {
      warm_in_background(open->layout.unchecked(piece->bytes, 0, 4));
    }
    if (piece) read_mapped(piece->bytes, [&] { check_when_mapped(open->layout, piece->bytes); });
    open->only_piece = piece;
    publish(open);
  }

  void open_remote() {
    if (!id_) {
      file_.prefer_existing();
      file_.check_entry();
      if (!is_named_by_hash(file_.entry)) return ask_for_version();
      id_ = shard_id(file_.entry, "");
      remember();
    }
    const auto where = ShardLayout::description_of(file_, as_whole_);
    if (!where) return publish(make({}));
    if (open_from_cache() || !fetcher_.can_download(urgency_) ||
        !work_->claim(description_key(), 0) || open_from_cache()) {
      return;
    }
    cache_.count_lookup(handle_, false);
    work_->begin(0);
    const auto self = shared_from_this();
    fetcher_.read(file_, where->key, where->range,
                  {.on_object = [self](const ObjectInfo& info) { self->object_ = info; },
                   .on_bytes = [self, range = where->range](
                                   std::uint64_t offset,
                                   Bytes bytes) { self->receive(range, offset, bytes); },
                   .on_done =
                       [self](const std::exception_ptr& error) {
                         self->then([&opening = *self, error, seen = self->sighting()] {
                           opening.finish(error, seen);
                         });
                       }});
  }

  void ask_for_version() {
    if (!fetcher_.can_download(urgency_)) return;
    work_->begin(0);
    fetcher_.stat(file_, [self = shared_from_this()](const std::optional<ObjectInfo>& info,
                                                     const std::exception_ptr& error) {
      self->object_ = info;
      self->then([&opening = *self, error, seen = self->sighting()] {
        opening.take_version(error, seen);
      });
    });
  }

  void take_version(const std::exception_ptr& error, const IndexWatch::Sighting& seen) {
    if (error) std::rethrow_exception(error);
    if (!object_) throw NotFound(cat(printable(file_.url()), ": the shard is missing"));
    file_.check_size(object_->size);
    confirm(seen);
    id_ = id_by_version(file_, *object_, cache_.table());
    remember();
  }

  IndexWatch::Sighting sighting() const {
    return {.modified = object_ ? object_->modified : Time()};
  }
  CacheKey description_key() const { return {*id_, CacheKey::kDescription}; }

  bool open_from_cache() {
    const std::chrono::nanoseconds opened_at = cache_.table().opened_at().time_since_epoch();
    // That a shard has no checksums is believed only for this run: `mds checksum` may add them.
    const auto is_good = [&](Bytes bytes, std::uint64_t seal, std::int64_t modified) {
      return seal_of(bytes) == seal && (!bytes.empty() || modified >= opened_at.count());
    };
    const auto cached =
        CachedFile::open(cache_.path_of(handle_.number, description_key()), std::nullopt, is_good);
    if (!cached) return false;
    cache_.count_lookup(handle_, true);
    publish(make(cached->bytes()));
    return true;
  }

  // A server that ignores the range sends the whole shard, which is then taken as that.
  void receive(Range range, std::uint64_t offset, Bytes bytes) {
    is_whole_file_ |= offset < range.offset;
    const std::uint64_t limit = is_whole_file_ ? file_.entry.file().bytes : range.length;
    if (is_whole_file_ && received_.size() + bytes.size() > limit) {
      file_.throw_damaged(cat("it has more than the ", limit, " bytes that the index says"));
    }
    received_.append(bytes.substr(0, limit - received_.size()));
  }

  void finish(const std::exception_ptr& error, const IndexWatch::Sighting& seen) {
    try {
      if (error) std::rethrow_exception(error);
    } catch (const NotFound&) {
      if (file_.entry.zip) throw;
    } catch (const AccessDenied&) {  // That is how S3 can say the same.
      if (file_.entry.zip) throw;
    }
    if (file_.entry.zip && object_) file_.check_size(object_->size);
    if (is_whole_file_) return finish_whole(seen);
    const Bytes description = received_.view();
    if (file_.entry.zip && description.size() != file_.trailer().length) {
      file_.throw_damaged(
          cat("it has fewer than the ", file_.entry.zip->bytes, " bytes that the index says"));
    }
    if (!description.empty()) confirm(seen);
    const std::shared_ptr<OpenShard> open = make(description);
    // A damaged description is not kept, since the file may be mended.
    const bool is_damaged = file_.entry.zip ? description.ends_with("MDSP") : !description.empty();
    if (open->layout.has_checksums() || !is_damaged) {
      fetcher_.store(handle_, {description_key(), description, seal_of(description)});
    }
    publish(open);
  }

  void finish_whole(const IndexWatch::Sighting& seen) {
    *file_.ignores_ranges = true;
    const std::shared_ptr<OpenShard> open = make({});
    open->slots[0].piece = open->only_piece = std::make_shared<LoadedPiece>();
    const auto whole = std::make_shared<Buffer>(std::move(received_));
    take_download(fetcher_, handle_, *open, 0, {{whole->data(), whole->size()}, whole}, seen);
    if (!open->only_piece->is_ready()) open->only_piece.reset();
    publish(open);
  }

  Fetcher& fetcher_;
  ShardCache& cache_;
  const ShardHandle handle_;
  const Urgency urgency_;
  std::shared_ptr<Fetcher::Work> work_;

  ShardFile file_;
  std::optional<ShardId> id_;
  bool as_whole_ = false, is_chosen_ = false, is_successor_ = false;

  std::optional<ObjectInfo> object_;
  Buffer received_;
  bool is_whole_file_ = false;
};

}  // namespace

std::shared_ptr<OpenShard> open_shard(Fetcher& fetcher, const ShardHandle& handle,
                                      Urgency urgency) {
  ShardState& state = *handle.state;
  std::shared_ptr<Fetcher::Work> work;
  {
    const auto lock = fetcher.cache().lock();
    if (state.open) return state.open;
    work = fetcher.try_work({handle.state, &state.opening});
  }
  if (!work) return nullptr;
  std::make_shared<Opening>(fetcher, handle, urgency, std::move(work))->advance();
  const auto lock = fetcher.cache().lock();
  return state.open;
}

}  // namespace mdsio
