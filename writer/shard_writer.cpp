#include "writer/shard_writer.h"

#include <algorithm>

#include "base/text.h"
#include "base/wait.h"
#include "format/hash.h"
#include "format/layout.h"
#include "format/pieces.h"
#include "index/names.h"
#include "upload/upload_queue.h"
#include "writer/shard_builder.h"

namespace mdsio {
namespace {

// One thread fills the pieces, and cannot feed more than this many.
constexpr std::size_t kMaxCompressThreads = 32;

// Two shards keep a disk or a link busy. More cores or smaller shards make more worth their memory.
std::size_t choose_capacity(const ShardWriterOptions& options) {
  if (options.max_workers != 0) return std::min(options.max_workers, 256U);
  const std::uint64_t size = options.config->size_limit.value_or(kMaxShardBytes);
  const std::uint64_t budget = std::max<std::uint64_t>(default_threads(), 2) * kDefaultSizeLimit;
  return std::clamp<std::uint64_t>(budget / std::min(size, Spool::kMemoryLimit), 2, 8);
}

}  // namespace

std::shared_ptr<const ShardConfig> resolve_config(const WriterOptions& options,
                                                  const ShardConfig* last, bool needs_columns) {
  ShardConfig config{.hashes = {std::string(kDefaultHash)}, .size_limit = kDefaultSizeLimit};
  if (last != nullptr) config = *last;
  if (!options.columns.empty()) config.schema = Schema(options.columns);
  if (needs_columns && config.schema.size() == 0) {
    throw InvalidArgument(
        "the columns must be given, because there is no earlier shard to take them from");
  }
  config.compression = options.compression.value_or(config.compression);
  Codec::parse(config.compression);
  config.hashes = normalize_hashes(options.hashes.value_or(config.hashes));
  if (options.size_limit) config.size_limit = options.size_limit;
  if (config.size_limit == 0U) config.size_limit.reset();
  if (config.size_limit > kMaxShardBytes) {
    throw InvalidArgument(cat("size_limit is ", format_size(*config.size_limit),
                              ", but the format holds less than 4 GiB in a shard"));
  }
  return std::make_shared<const ShardConfig>(std::move(config));
}

class ShardWriter::Impl {
 public:
  Impl(std::shared_ptr<Store> store, ShardWriterOptions options)
      : store_(std::move(store)),
        options_(std::move(options)),
        codec_(Codec::parse(options_.config->compression)),
        overhead_(8 + config_json(*options_.config).size()),
        limit_(options_.config->size_limit.value_or(kMaxShardBytes)),
        max_samples_(options_.max_samples != 0 ? options_.max_samples : kMaxShardBytes),
        next_number_(options_.first_number),
        queue_(choose_capacity(options_), options_.on_stored) {
    if (options_.spool_folder.empty()) options_.spool_folder = store_->local_path({}).value_or("");
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    blocking([&] { remove_unpublished(queue_.cancel()); });
  }

  bool fits(std::uint64_t samples, std::uint64_t bytes) const {
    return samples <= max_samples_ && overhead_ + 4 * samples + bytes <= limit_;
  }

  void append(std::span<const Bytes> parts) {
    std::uint64_t size = 0;
    for (const Bytes part : parts) size += part.size();
    if (shard_ && size <= shard_->room() && fits(shard_->samples() + 1, shard_->bytes() + size)) {
      shard_->add(parts, size);
    } else {
      blocking([&] { append_slowly(parts, size); });
    }
  }

  void discard() { shard_.reset(); }
  void renumber(std::uint64_t number) { next_number_ = number; }

  void cut() {
    if (!shard_) return;
    const std::shared_ptr<ShardBuilder> shard = std::move(shard_);
    shard->close();
    if (options_.on_cut) options_.on_cut();
    queue_.push([this, shard, number = next_number_++] { return store(*shard, number); });
  }

  std::vector<ShardEntry> take(bool wait) { return queue_.take(wait); }
  bool is_inherited() const { return fork_guard_.is_inherited(); }

 private:
  void append_slowly(std::span<const Bytes> parts, std::uint64_t size) {
    if (overhead_ + 4 + size > kMaxShardBytes) {
      throw InvalidValue(cat("its ", format_size(size), " pass the format's limit of 4 GiB"), "");
    }
    if (shard_ && !fits(shard_->samples() + 1, shard_->bytes() + size)) cut();
    if (!shard_) {
      if (!pool_ && writes_pieces(codec_)) {
        pool_.emplace(std::min(default_threads(), kMaxCompressThreads));
      }
      shard_ = std::make_shared<ShardBuilder>(options_.config, pool_ ? &*pool_ : nullptr, chunks_,
                                              options_.spool_folder);
    }
    shard_->add(parts, size);
  }

  // A plain name may have been taken by another writer, so it is never taken for our own.
  ShardEntry store(ShardBuilder& shard, std::uint64_t number) const {
    auto [entry, file] = shard.seal();
    bool unique = !options_.plain_names;
    for (;; unique = true) {
      name_shard(entry, number, unique);
      if (put_with_retries(*store_, entry.file().basename, file, options_.retry, unique)) break;
    }
    if (options_.mirror &&
        !put_with_retries(*options_.mirror, entry.file().basename, file, 0, unique)) {
      throw AlreadyExists(cat(options_.mirror->url(entry.file().basename), ": the file exists"));
    }
    return std::move(entry);
  }

  void remove_unpublished(const std::vector<ShardEntry>& shards) const {
    mdsio::remove_unpublished(*store_, shards);
    if (options_.mirror) mdsio::remove_unpublished(*options_.mirror, shards);
  }

  std::shared_ptr<Store> store_;
  ShardWriterOptions options_;
  Codec codec_;
  std::uint64_t overhead_;
  std::uint64_t limit_;
  std::uint64_t max_samples_;
  std::uint64_t next_number_;
  ForkGuard fork_guard_;
  // Each of these is used by those below it, which so must end first.
  ChunkPool chunks_;
  std::optional<TaskGroup> pool_;
  std::shared_ptr<ShardBuilder> shard_;
  UploadQueue queue_;
};

ShardWriter::ShardWriter(std::shared_ptr<Store> store, ShardWriterOptions options)
    : impl_(std::make_unique<Impl>(std::move(store), std::move(options))) {}

ShardWriter::~ShardWriter() {
  // In the child of a fork the shards are still the parent's.
  if (impl_->is_inherited()) std::ignore = impl_.release();
}

void ShardWriter::append(std::span<const Bytes> parts) { impl_->append(parts); }
bool ShardWriter::fits(std::uint64_t samples, std::uint64_t bytes) const {
  return impl_->fits(samples, bytes);
}
void ShardWriter::discard() { impl_->discard(); }
void ShardWriter::renumber(std::uint64_t number) { impl_->renumber(number); }
void ShardWriter::cut() { impl_->cut(); }
std::vector<ShardEntry> ShardWriter::take_stored() { return impl_->take(false); }

std::vector<ShardEntry> ShardWriter::take_all() {
  impl_->cut();
  return impl_->take(true);
}

void remove_unpublished(Store& store, std::span<const ShardEntry> shards) noexcept {
  try {
    for (const ShardEntry& shard : shards) store.remove(shard.file().basename);
  } catch (const std::exception&) {
    // Ignored: a store that fails once would make each further try wait as well.
  }
}

}  // namespace mdsio
