// The files of one cache folder, in the order of their arrival, and their total size. So making
// room takes the same time however many there are.
//
// The file "ledger" holds the ends and the size of each queue. The records are in files of 128 in
// the folder "queues", which are removed as they are used up. Nothing is synced: a lost record
// costs a little space, and a damaged ledger is made anew from a listing.
//
// An object holds the folder's lock. Not thread-safe. Errors are StoreErrors.
#pragma once

#include <array>
#include <filesystem>

#include "reader/cache/cache_key.h"
#include "reader/cache/cache_lock.h"

namespace mdsio {

enum class CacheQueue : std::size_t {
  kKept,       ///< What would have to be downloaded again.
  kTransient,  ///< What is only decompressed there for other processes to use.
};

class Ledger {
 public:
  struct Record {
    CacheKey key;
    std::uint32_t pages = 0;  ///< Of the disk.
    std::uint32_t time = 0;   ///< In seconds.

    std::uint64_t bytes() const;
  };
  static Record record_for(const CacheKey& key, std::uint64_t file_size);

  /// Makes the folder if it is missing.
  explicit Ledger(std::filesystem::path folder);

  std::uint64_t bytes(CacheQueue queue) const { return ends(queue).bytes; }
  std::uint64_t bytes() const { return header_.queues[0].bytes + header_.queues[1].bytes; }
  std::uint64_t size(CacheQueue queue) const { return ends(queue).tail - ends(queue).head; }
  /// When the file that was last popped had arrived.
  std::uint64_t oldest() const { return header_.oldest; }

  /// These take effect with save().
  void push(CacheQueue queue, const Record& record);
  Record pop(CacheQueue queue);
  void save();

 private:
  struct Ends {
    std::uint64_t head = 0, tail = 0, bytes = 0;
  };
  struct Header {
    std::array<Ends, 2> queues;
    std::uint64_t oldest = 0;
    std::uint64_t checksum = 0;
  };

  const Ends& ends(CacheQueue queue) const {
    return header_.queues[static_cast<std::size_t>(queue)];
  }
  std::uint64_t header_checksum() const;
  std::filesystem::path segment(std::size_t queue, std::uint64_t record) const;
  void rebuild();

  std::filesystem::path folder_;
  LockedFile file_;
  Header header_, saved_;
};

}  // namespace mdsio
