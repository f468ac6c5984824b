#include "writer/shard_writer.h"

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "base/wait.h"
#include "format/hash.h"
#include "format/layout.h"
#include "format/pieces.h"
#include "index/checksums_file.h"
#include "index/names.h"

namespace mdsio {
namespace {

// One thread fills the pieces, and cannot keep more compression threads busy than this.
constexpr std::size_t kMaxCompressThreads = 32;

// How many uploads to hold at once. Two keep a disk or a network link busy. With more cores or
// smaller shards, more are worth their memory.
std::size_t choose_capacity(const ShardWriterOptions& options) {
  if (options.max_workers != 0) return std::min(options.max_workers, 256U);
  const std::uint64_t size = options.config->size_limit.value_or(kMaxShardBytes);
  const std::uint64_t budget = std::max<std::uint64_t>(default_threads(), 2) * kDefaultSizeLimit;
  return std::clamp<std::uint64_t>(budget / std::min(size, Spool::kMemoryLimit), 2, 8);
}

std::uint64_t overhead_of(const ShardConfig& config) { return 8 + config_json(config).size(); }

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

std::uint64_t resolve_piece_size(std::optional<std::uint64_t> given, const ShardConfig& config,
                                 const ShardEntry* last) {
  const std::uint64_t size =
      given.value_or(last != nullptr ? last->piece_size.value_or(kPieceSize) : kPieceSize);
  if (!std::has_single_bit(size) || size < kSmallestSlice || size > kPieceSize) {
    throw InvalidArgument(
        cat("piece_size is ", size, " bytes, but must be a power of two from 1kb to 1mb"));
  }
  if (size == kPieceSize || writes_pieces(Codec::parse(config.compression))) return size;
  if (!given) return kPieceSize;
  throw InvalidArgument(
      "piece_size needs the compression zstd or lz4, since only those have pieces");
}

ShardWriter::ShardWriter(std::shared_ptr<Store> store, ShardWriterOptions options)
    : store_(std::move(store)),
      options_(std::move(options)),
      overhead_(overhead_of(*options_.config)),
      limit_(options_.config->size_limit.value_or(kMaxShardBytes)),
      max_samples_(options_.max_samples != 0 ? options_.max_samples : kMaxShardBytes),
      next_number_(options_.first_number),
      codec_(Codec::parse(options_.config->compression)),
      uploads_(choose_capacity(options_), store_->url()) {
  if (options_.spool_folder.empty()) options_.spool_folder = store_->local_path({}).value_or("");
}

ShardWriter::~ShardWriter() {
  blocking([&] {
    remove(uploads_.cancel());
    for (const auto& [store, shard] : incomplete_) remove_unpublished(*store, {&shard, 1});
    if (compress_tasks_) compress_tasks_->stop();
  });
}

void ShardWriter::append(std::span<const Bytes> parts) {
  std::uint64_t size = 0;
  for (const Bytes part : parts) size += part.size();
  const auto has_space = [&] { return fits(shard_->samples() + 1, shard_->bytes() + size); };
  if (shard_ && size <= shard_->room() && has_space()) return shard_->add(parts, size);
  blocking([&] {
    if (overhead_ + 4 + size > kMaxShardBytes) {
      throw InvalidValue(cat("its ", format_size(size), " pass the format's limit of 4 GiB"), "");
    }
    if (shard_ && !has_space()) cut();
    open_shard();
    shard_->add(parts, size);
  });
}

void ShardWriter::open_shard() {
  if (shard_) return;
  if (!compress_tasks_ && writes_pieces(codec_)) {
    compress_tasks_ = std::make_shared<TaskGroup>(std::min(default_threads(), kMaxCompressThreads));
  }
  shard_ = std::make_shared<ShardBuilder>(options_.config, compress_tasks_, chunks_,
                                          options_.spool_folder, options_.piece_size % kPieceSize);
}

void ShardWriter::cut() {
  if (!shard_) return;
  const std::shared_ptr<ShardBuilder> shard = std::move(shard_);
  shard->close();
  if (options_.on_cut) options_.on_cut();
  uploads_.push([this, shard, number = next_number_++] { return upload(*shard, number); });
}

void ShardWriter::cut_and_use(std::shared_ptr<const ShardConfig> config) {
  cut();
  overhead_ = overhead_of(*config);
  options_.config = std::move(config);
}

std::vector<ShardEntry> ShardWriter::take_all() {
  cut();
  return uploads_.take(true);
}

// Stores a shard and then its checksums. Returns false, and changes nothing, if the name is taken.
bool ShardWriter::put(Store& store, const ShardBuilder::Sealed& shard, unsigned retry,
                      bool unique) {
  const ShardEntry& entry = shard.entry;
  if (!put_with_retries(store, entry.file().basename, shard.file, retry, unique)) return false;
  try {
    with_retries(retry, [&] {
      if (!shard.checksums.empty()) {
        put_checksums_file(store, entry, shard.checksums);
      } else if (options_.stale_checksums && !unique) {
        store.remove(block_checksums_name(entry));
      }
    });
  } catch (...) {
    const std::lock_guard lock(incomplete_mutex_);
    incomplete_.emplace_back(&store, entry);
    throw;
  }
  return true;
}

ShardEntry ShardWriter::upload(ShardBuilder& shard, std::uint64_t number) {
  ShardBuilder::Sealed sealed = shard.seal();
  ShardEntry& entry = sealed.entry;
  // If a plain name exists, it may be another writer's file, so a unique name is used instead.
  bool unique = !options_.plain_names;
  for (;; unique = true) {
    name_shard(entry, number, unique);
    if (put(*store_, sealed, options_.retry, unique)) break;
  }
  if (options_.mirror && !put(*options_.mirror, sealed, 0, unique)) {
    throw AlreadyExists(cat(options_.mirror->url(entry.file().basename), ": the file exists"));
  }
  try {
    const std::lock_guard lock(on_stored_mutex_);
    if (options_.on_stored) options_.on_stored(entry);
  } catch (...) {
    remove({&entry, 1});
    throw;
  }
  return std::move(entry);
}

void ShardWriter::remove(std::span<const ShardEntry> shards) const {
  remove_unpublished(*store_, shards);
  if (options_.mirror) remove_unpublished(*options_.mirror, shards);
}

void remove_unpublished(Store& store, std::span<const ShardEntry> shards) noexcept {
  try {
    for (const ShardEntry& shard : shards) {
      if (needs_block_checksums(shard)) store.remove(block_checksums_name(shard));
      store.remove(shard.file().basename);
    }
  } catch (const std::exception&) {
    // Ignored: the rest are skipped, because each would probably wait and fail in the same way.
  }
}

}  // namespace mdsio
