// What `mds count-tokens` stores: the documents, tokens and rows of shards, and where needed the
// length of each document. docs/format.md gives the bytes.
//
// No index names these files. An entry is found by its shard's identity, so no commit can make it
// wrong, and a missing one only costs time.
#pragma once

#include <span>

#include <mdsio/pack.h>
#include <mdsio/shard.h>
#include <mdsio/store.h>

namespace mdsio {

struct ShardCount {
  std::uint64_t shard = 0;   ///< Its identity.
  std::uint64_t tokens = 0;  ///< For concat without separators; for best_fit, all but padding.
  std::uint32_t documents = 0;
  std::uint32_t rows = 0;  ///< For best_fit.

  /// Where the lengths of its documents are stored. The size is 0 if they are not.
  struct Lengths {
    std::uint64_t file = 0, offset = 0, checksum = 0;
    std::uint32_t size = 0;
  } lengths{};
};

std::uint64_t identity_of(const ShardEntry& shard);

/// A plain value.
class CountTable {
 public:
  /// The file for `pack` on the view with the id `view`, or on all samples if that is empty.
  /// All packs that concatenate a column share one.
  static std::string name(const Pack& pack, DType stored, std::string_view view);
  /// Empty if there is none. If it is damaged, this warns as well. Throws StoreError.
  static CountTable load(Store& store, const std::string& name);
  /// Adds `counts` to the stored table, or creates it.
  static void add(Store& store, const std::string& name, std::span<const ShardCount> counts);

  /// Null if it has no entry for the shard.
  const ShardCount* find(const ShardEntry& shard) const;

 private:
  std::vector<ShardCount> counts_;  // By identity.
};

/// Stores the `encoded` lengths of several shards in one file, and notes in each of `counts` where.
void store_lengths(Store& store, std::span<const std::string> encoded,
                   std::span<ShardCount> counts);
/// Throws StoreError and CorruptData.
std::string load_lengths(Store& store, const ShardCount::Lengths& where);

}  // namespace mdsio
