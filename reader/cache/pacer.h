// Keeps the ranks of a machine near each other in an epoch that the cache cannot hold.
//
// Training keeps its ranks in step, but inference need not. A rank that ran far ahead would evict
// pieces that the others have yet to read, and each would end up downloading everything. So each
// process marks how far it is, and waits while another is far behind and still moving. This is no
// barrier: it waits for no process that has not begun, has ended or stands still. Not thread-safe.
#pragma once

#include <cstdint>
#include <optional>

#include "reader/cache/claims.h"

namespace mdsio {

struct Pace {
  std::uint64_t epoch = 0;  ///< A hash that only the processes of one epoch of one job share.
  std::uint64_t lead = 0;   ///< How many of its own samples a process may be ahead. 0 for any.
};

class Pacer {
 public:
  Pacer(Claims& claims, Pace pace) : claims_(claims), pace_(pace) { claims_.mark(pace_.epoch, 0); }
  Pacer(const Pacer&) = delete;
  Pacer& operator=(const Pacer&) = delete;
  ~Pacer() { claims_.mark(pace_.epoch, std::nullopt); }

  /// Counts `samples` more of this process, and waits if that puts it too far ahead.
  void advance(std::uint64_t samples);

 private:
  Claims& claims_;
  const Pace pace_;
  std::uint64_t position_ = 0;
  std::optional<std::uint64_t>
      standing_;  // The mark of a process that has been waited for in vain.
};

}  // namespace mdsio
