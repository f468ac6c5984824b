// The batches of an iteration, loaded or not. Not thread-safe.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "reader/epoch/open_dataset.h"

namespace mdsio {

class BatchStream {
 public:
  BatchStream(Iteration iteration, BatchOptions options) : view_(std::move(iteration.view)) {
    if (options.load) {
      feed_.emplace(*view_->reader(), std::move(iteration.source), iteration.feed);
    } else {
      source_ = std::move(iteration.source);
    }
  }

  /// Nothing at the end.
  std::optional<Batch> next() {
    if (feed_) return feed_->next();
    std::vector<SampleRef> refs;
    if (!source_->next_batch(refs)) return std::nullopt;
    return view_->reader()->describe(refs);
  }

 private:
  std::shared_ptr<const DatasetSnapshot> view_;
  std::unique_ptr<SampleSource> source_;
  std::optional<BatchFeed> feed_;
};

}  // namespace mdsio
