// The files of a view: a table with an entry for each shard, and the bitmaps that it points to.
// docs/format.md gives their bytes.
#pragma once

#include <span>

#include <mdsio/index.h>

#include "base/bitmap.h"
#include "store/scratch.h"

namespace mdsio {

/// What a view keeps of one shard.
struct ViewEntry {
  std::uint32_t covered = 0;  ///< All of the shard's samples, unless it is the view's last.
  std::uint32_t kept = 0;
  /// The rest says where the bitmap is, and does not count if all or none are kept.
  std::uint32_t bits = 0;  ///< At least `covered`.
  std::uint32_t file = 0, size = 0;
  std::uint64_t offset = 0, checksum = 0;

  bool is_uniform() const { return kept == 0 || kept == covered; }
};

struct ViewTable {
  std::vector<std::string> files;
  /// One for each of the dataset's first shards, empty ones included.
  std::vector<ViewEntry> entries;
};

/// The files of bitmaps that the table of `view` names. Throws NotFound and CorruptData.
std::vector<std::string> bitmap_files(Store& store, const StoredView& view);
/// The table for as many samples of `shards` as `view` covers. Throws NotFound and CorruptData.
ViewTable load_view(Store& store, const StoredView& view, std::span<const ShardEntry> shards);
/// Makes the table cover only the first `samples`. This may read a bitmap.
void truncate(Store& store, ViewTable& table, std::uint64_t samples);
/// One bit for each sample that the entry covers. Thread-safe.
Bitmap load_bitmap(Store& store, const ViewTable& table, std::size_t shard);

/// Builds a table shard by shard. Not thread-safe.
class ViewBuilder {
 public:
  /// `files` are those of the table that entries will be taken from.
  explicit ViewBuilder(std::vector<std::string> files = {}) : table_{std::move(files)} {}

  void add(const ViewEntry& entry) { table_.entries.push_back(entry); }
  void add(const Bitmap& bits);
  /// Forgets the earlier files that no entry points to, and returns them. A reader of the lineage
  /// may still need them. Call it after the last add().
  std::vector<std::string> drop_unused_files();
  /// Stores the table and makes it that of `view`. Returns the new files.
  std::vector<std::string> finish(Store& store, StoredView& view);

 private:
  ViewTable table_;
  std::optional<Scratch> bitmaps_;
};

}  // namespace mdsio
