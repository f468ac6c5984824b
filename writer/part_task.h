// One task of a distributed write: its options, and the receipt that its writer fills.
// Not thread-safe.
#pragma once

#include <mdsio/distributed.h>

#include "writer/messages.h"

namespace mdsio {

/// Must be owned by a shared_ptr.
class PartTask : public std::enable_shared_from_this<PartTask> {
 public:
  /// Throws InvalidArgument if the plan is damaged, or has other columns than `part`.
  PartTask(std::string_view plan_text, std::uint64_t partition, const PartOptions& part);

  /// A writer whose commits add shards to the receipt and leave the index alone.
  std::unique_ptr<WriterHandle> open_writer(const Location& out);
  std::string receipt() const { return to_text(receipt_); }

 private:
  WriterOptions options_;
  Receipt receipt_;
};

}  // namespace mdsio
