// Cuts encoded samples into shards and stores them, without naming them in any index. Compression,
// hashing and writing run on other threads; append() waits while too many shards are on their way.
// One thread appends; another may take.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include <mdsio/shard.h>
#include <mdsio/writer.h>

namespace mdsio {

inline constexpr std::uint64_t kDefaultSizeLimit = 64 << 20;

/// The settings of new shards: those in `options`, then those of `last`, then the defaults.
/// Throws InvalidArgument.
std::shared_ptr<const ShardConfig> resolve_config(const WriterOptions& options,
                                                  const ShardConfig* last,
                                                  bool needs_columns = true);

struct ShardWriterOptions {
  std::shared_ptr<const ShardConfig> config;
  std::uint64_t max_samples = 0;
  std::uint64_t first_number = 0;  ///< In the name of the first shard.
  bool plain_names = false;        ///< Mosaic's names, without a token, where they are free.
  std::shared_ptr<Store> mirror;   ///< Gets a copy of each shard.
  std::filesystem::path spool_folder;
  unsigned retry = 2;
  unsigned max_workers = 0;
  /// Called on the appending thread as a shard ends, before the sample that did not fit.
  std::function<void()> on_cut;
  /// Called on another thread after a shard is stored, one call at a time.
  std::function<void(const ShardEntry&)> on_stored;
};

/// The first fault sticks, and is thrown by the next call that ends a shard or takes.
class ShardWriter {
 public:
  ShardWriter(std::shared_ptr<Store> store, ShardWriterOptions options);
  /// Stops the work, and removes the shards that were not taken.
  ~ShardWriter();

  /// Adds the sample that `parts` make up. Throws InvalidValue if no shard can hold it.
  void append(std::span<const Bytes> parts);
  void append(Bytes sample) { append({&sample, 1}); }

  /// Whether one shard can hold `samples` samples of `bytes` bytes in all.
  bool fits(std::uint64_t samples, std::uint64_t bytes) const;
  /// Forgets the samples of the shard being filled.
  void discard();
  /// Sets the number in the name of the next shard to end.
  void renumber(std::uint64_t number);
  /// Ends the shard being filled, if it has samples.
  void cut();

  /// The stored shards that are next in order, without waiting. They are now the caller's.
  std::vector<ShardEntry> take_stored();
  /// Ends the shard being filled, waits for all, and takes them.
  std::vector<ShardEntry> take_all();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Removes shards that no commit has tried to name. Faults are ignored: gc finds what is left.
void remove_unpublished(Store& store, std::span<const ShardEntry> shards) noexcept;

}  // namespace mdsio
