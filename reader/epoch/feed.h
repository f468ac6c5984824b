// One iteration: threads follow a SampleSource, and fetch, decode and gather ahead of the consumer.
//
// A feed is not thread-safe, and may outlive its SampleReader. Its threads start at the first
// next() and end with the last sample, an error or the feed. next() releases the host's lock only
// when it has to wait. An error is thrown in its turn and again by each later call; after an
// interrupted wait the feed goes on. In the child of a fork, a feed that had started throws.
#pragma once

#include <memory>
#include <optional>

#include <mdsio/batch.h>
#include <mdsio/sample.h>

#include "reader/order/sample_source.h"
#include "reader/sample_reader.h"

namespace mdsio {

struct FeedOptions {
  /// The processes on this machine that read the same shards: its ranks times their workers.
  /// Several share the cores, and decompress each shard once, into the cache.
  std::size_t processes = 1;
  /// The consumer copies each sample. A spare core then first copies them next to each other,
  /// which takes the cache misses of a shuffled order off the consumer.
  bool consumer_copies = false;
};

/// A shard whose samples are being handed out.
struct SampleOwner {
  const Schema* schema = nullptr;
  std::shared_ptr<const void> owner;  ///< Keeps the schema and the samples' bytes alive.
  std::uint32_t stream = 0;
};

struct ResolvedSample {
  Bytes bytes;
  const SampleOwner* shard = nullptr;
  std::uint64_t index = 0;

  /// A Sample that stays valid. This costs an atomic increment.
  Sample keep() const { return {*shard->schema, bytes, shard->owner}; }
};

class Pipeline;

class SampleFeed {
 public:
  SampleFeed(const SampleReader& reader, std::unique_ptr<SampleSource> source,
             FeedOptions options = {});
  ~SampleFeed();

  /// The next sample, valid until the next call. Null at the end.
  const ResolvedSample* next() {
    if (at_ == end_ && !refill()) return nullptr;
    if (end_ - at_ > kLookAhead) __builtin_prefetch(at_[kLookAhead].bytes.data());
    return at_++;
  }

 private:
  static constexpr std::ptrdiff_t kLookAhead = 4;
  bool refill();

  std::unique_ptr<Pipeline> pipeline_;
  const ResolvedSample* at_ = nullptr;
  const ResolvedSample* end_ = nullptr;
};

class BatchFeed {
 public:
  BatchFeed(const SampleReader& reader, std::unique_ptr<SampleSource> source,
            FeedOptions options = {});
  ~BatchFeed();

  /// One Batch for each of the source's. Nothing at the end.
  std::optional<Batch> next();

 private:
  std::unique_ptr<Pipeline> pipeline_;
  std::vector<Batch>* batches_ = nullptr;
  std::size_t at_ = 0;
};

}  // namespace mdsio
