// The stored file of one shard: where it is, and what the index says that it must hold.
// Every read of a shard's bytes goes through here. Thread-safe.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include <mdsio/shard.h>
#include <mdsio/store.h>

#include "format/pieces.h"
#include "reader/shard/read_stats.h"

namespace mdsio {

/// Whether the shard is compressed by a codec that we write in pieces.
bool may_have_pieces(const ShardEntry& shard);

struct ShardFile {
  /// The file of `entry` in `store`, which must outlive it. See prefer_existing().
  static ShardFile in(Store& store, const ShardEntry& entry);

  std::shared_ptr<Store> store;
  ShardEntry entry;
  bool remote = false;       ///< Whether reads count as downloads.
  bool is_verified = false;  ///< Whether the file has been found to match the index's hash.
  /// The hash that the user wants checked, in place of the quickest.
  std::string validate_hash;
  /// Learnt from the first reply, and shared by all shards of the store.
  std::shared_ptr<std::atomic<bool>> ignores_ranges = std::make_shared<std::atomic<bool>>();
  std::shared_ptr<ReadStats> stats = std::make_shared<ReadStats>();

  /// Mosaic replaces the compressed files of a local folder by decompressed ones as it reads them.
  /// If that has happened to this shard, `entry` changes to describe the decompressed file.
  void prefer_existing();

  std::string url() const { return store->url(entry.file().basename); }
  Codec::Kind codec() const;
  bool may_have_pieces() const { return mdsio::may_have_pieces(entry); }
  /// The hash to check `record` by: `validate_hash`, or the quickest. Empty if it has none.
  std::string hash_for(const FileRecord& record) const;

  /// Store::read(), counted in `stats`.
  void read(Range range, const Store::ReadSink& sink) const;
  /// Store::stat(), counted. Throws NotFound, or CorruptData if the size is not the index's.
  ObjectInfo stat() const;
  /// The end of a compressed file, which holds its table of pieces if it has one.
  Range trailer() const;
  /// Asks the store whether it serves ranges, and whether a compressed file has pieces.
  bool can_be_read_in_part() const;
  /// Nothing if the file has no table of pieces, or a damaged one.
  std::optional<PieceTable> read_piece_table() const;

  /// Throws CorruptData: "<url>: the shard is damaged: <cause>". So do the checks below.
  [[noreturn]] void throw_damaged(std::string_view cause) const;
  /// Checks that the entry's numbers are possible, before anything is allocated for them.
  void check_entry() const;
  void check_size(std::uint64_t size) const;
  /// Checks the whole decompressed shard against hash_for(entry.raw), which must not be empty.
  void check_hash(Bytes shard) const;
  /// Checks the decompressed bytes of `piece` against its checksum.
  void check_piece(const Piece& piece, Bytes raw) const;

  /// Runs `work`, and adds the file's name to a CorruptData that does not have it yet.
  template <class Work>
  auto with_context(Work work) const {
    try {
      return work();
    } catch (const Damaged&) {
      throw;
    } catch (const CorruptData& error) {
      throw_damaged(error.what());
    }
  }

 private:
  struct Damaged : CorruptData {
    using CorruptData::CorruptData;
  };
};

/// Whether the index gives the shard a hash that we know.
bool has_hash(const ShardEntry& shard);

}  // namespace mdsio
