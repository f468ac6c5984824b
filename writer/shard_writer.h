// Groups encoded samples into shards and stores them, without adding them to any index.
// Compression, hashing and writing run on other threads; append() waits while too many shards are
// on their way. One thread appends; another may take.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include <mdsio/shard.h>
#include <mdsio/writer.h>

#include "format/pieces.h"
#include "upload/upload_queue.h"
#include "writer/shard_builder.h"

namespace mdsio {

inline constexpr std::uint64_t kDefaultSizeLimit = 64 << 20;

/// The settings of new shards: those in `options`, then those of `last`, then the defaults.
/// Throws InvalidArgument.
std::shared_ptr<const ShardConfig> resolve_config(const WriterOptions& options,
                                                  const ShardConfig* last,
                                                  bool needs_columns = true);

/// The piece size of new shards with `config`: `given`, or else that of `last`, which may be null.
/// Throws InvalidArgument.
std::uint64_t resolve_piece_size(std::optional<std::uint64_t> given, const ShardConfig& config,
                                 const ShardEntry* last);

struct ShardWriterOptions {
  std::shared_ptr<const ShardConfig> config;
  std::uint64_t max_samples = 0;
  std::uint64_t piece_size = kPieceSize;
  std::uint64_t first_number = 0;  ///< In the name of the first shard.
  bool plain_names = false;        ///< Prefer Mosaic's names, which have no random token.
  bool stale_checksums = false;    ///< Earlier shards may have left checksums under plain names.
  std::shared_ptr<Store> mirror;   ///< Gets a copy of each shard.
  std::filesystem::path spool_folder;
  unsigned retry = 2;
  unsigned max_workers = 0;
  /// Called on the appending thread as a shard ends, before the sample that did not fit.
  std::function<void()> on_cut;
  /// Called on another thread after a shard is stored, one call at a time.
  std::function<void(const ShardEntry&)> on_stored;
};

/// After an upload fails, every call that ends a shard or takes shards throws its error.
class ShardWriter {
 public:
  ShardWriter(std::shared_ptr<Store> store, ShardWriterOptions options);
  /// Stops the work, and removes the shards that were not taken.
  ~ShardWriter();

  /// Adds the sample that `parts` make up. Throws InvalidValue if no shard can hold it.
  void append(std::span<const Bytes> parts);
  void append(Bytes sample) { append({&sample, 1}); }

  /// Whether one shard can hold `samples` samples of `bytes` bytes in all.
  bool fits(std::uint64_t samples, std::uint64_t bytes) const {
    return samples <= max_samples_ && overhead_ + 4 * samples + bytes <= limit_;
  }
  /// Begins a shard if none is open. append() does this itself, so only an empty shard needs it.
  void open_shard();
  /// Drops the open shard and its samples.
  void discard() { shard_.reset(); }
  /// Sets the number in the name of the next shard to end.
  void renumber(std::uint64_t number) { next_number_ = number; }
  /// Ends the open shard, if there is one, and starts its upload.
  void cut();
  /// The same, and gives later shards `config`, which may differ only in its columns.
  void cut_and_use(std::shared_ptr<const ShardConfig> config);

  /// Waits until take_stored() has a shard.
  void wait_for_stored() const { uploads_.wait_for_stored(); }
  /// The stored shards that are next in order, without waiting. They are now the caller's.
  std::vector<ShardEntry> take_stored() { return uploads_.take(false); }
  /// Ends the open shard, waits for all uploads, and takes their shards.
  std::vector<ShardEntry> take_all();

 private:
  ShardEntry upload(ShardBuilder& shard, std::uint64_t number);
  bool put(Store& store, const ShardBuilder::Sealed& shard, unsigned retry, bool unique);
  void remove(std::span<const ShardEntry> shards) const;

  std::shared_ptr<Store> store_;
  ShardWriterOptions options_;
  std::uint64_t overhead_;  // The bytes of a shard without samples.
  std::uint64_t limit_;
  std::uint64_t max_samples_;
  std::uint64_t next_number_;
  Codec codec_;
  std::mutex on_stored_mutex_;
  std::mutex incomplete_mutex_;
  // Shards whose checksums could not be stored. An upload that was interrupted can make no more
  // requests, so the destructor removes them.
  std::vector<std::pair<Store*, ShardEntry>> incomplete_;
  // Each of these uses those above it, so the order matters for destruction.
  ChunkPool chunks_;
  std::shared_ptr<TaskGroup> compress_tasks_;  // Null for a codec without pieces.
  std::shared_ptr<ShardBuilder> shard_;
  UploadQueue uploads_;
};

/// Removes shards that no commit can have published, with their checksums. Errors are ignored: gc
/// finds what is left.
void remove_unpublished(Store& store, std::span<const ShardEntry> shards) noexcept;

}  // namespace mdsio
