// The threads behind a feed. They take a few batches at a time from the source, find their bytes,
// gather them if asked to, and queue these chunks in the source's order. feed.h has the rules.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "reader/epoch/resolved_samples.h"

namespace mdsio {

struct Chunk {
  std::optional<ResolvedSamples> resolved;  ///< For samples.
  std::vector<Batch> batches;
};

class Pipeline {
 public:
  enum class Product { kSamples, kBatches };

  Pipeline(SampleReader reader, std::unique_ptr<SampleSource> source, FeedOptions options,
           Product product);
  ~Pipeline();

  /// The next chunk, which is not empty, and is valid until the next call. Null at the end.
  Chunk* next();

 private:
  class Run;

  SampleReader reader_;
  std::unique_ptr<SampleSource> source_;  // Until the first call.
  FeedOptions options_;
  Product product_;
  std::unique_ptr<Run> run_;  // From then until the end or an error.
  ForkGuard fork_guard_;
  std::exception_ptr error_;
};

}  // namespace mdsio
