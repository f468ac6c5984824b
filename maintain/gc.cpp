#include "index/gc.h"

#include <mdsio/gc.h>

namespace mdsio {

GcResult collect_garbage(const Location& dataset, const GcOptions& options) {
  if (options.older_than.count() < 0 || options.older_than > std::chrono::years(1000)) {
    throw InvalidArgument("the grace period must be between 0 and 1,000 years");
  }
  Garbage garbage = remove_garbage(dataset, options.storage, options.older_than, options.dry_run);
  GcResult result{.waiting_files = garbage.waiting.size()};
  for (const ObjectInfo& file : garbage.waiting) result.waiting_bytes += file.size;
  for (ObjectInfo& file : garbage.due) {
    result.bytes += file.size;
    result.files.push_back(std::move(file.key));
  }
  return result;
}

}  // namespace mdsio
