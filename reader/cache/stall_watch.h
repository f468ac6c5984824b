// Gives an end, and a warning, to a reader's wait for a file system or for another process.
// Requests have time-outs and warnings of their own. Not thread-safe.
#pragma once

#include "base/slow_wait.h"
#include "reader/cache/fetcher.h"

namespace mdsio {

class StallWatch {
 public:
  explicit StallWatch(const Fetcher& fetcher);

  /// Call it now and then during one wait, with no mutex held. Throws StoreError.
  void check();

 private:
  std::string subject() const;

  const Fetcher& fetcher_;
  const std::chrono::seconds limit_;
  SlowWait wait_;
  std::uint64_t progress_ = 0;
};

}  // namespace mdsio
