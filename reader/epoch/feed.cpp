#include "reader/epoch/feed.h"

#include "reader/epoch/pipeline.h"

namespace mdsio {

SampleFeed::SampleFeed(const SampleReader& reader, std::unique_ptr<SampleSource> source,
                       FeedOptions options)
    : pipeline_(std::make_unique<Pipeline>(reader, std::move(source), options,
                                           Pipeline::Product::kSamples)) {}

SampleFeed::~SampleFeed() = default;

bool SampleFeed::refill() {
  at_ = end_ = nullptr;
  const Chunk* chunk = pipeline_->next();
  if (chunk == nullptr) return false;
  at_ = chunk->resolved->samples().data();
  end_ = at_ + chunk->resolved->samples().size();
  return true;
}

BatchFeed::BatchFeed(const SampleReader& reader, std::unique_ptr<SampleSource> source,
                     FeedOptions options)
    : pipeline_(std::make_unique<Pipeline>(reader, std::move(source), options,
                                           Pipeline::Product::kBatches)) {}

BatchFeed::~BatchFeed() = default;

std::optional<Batch> BatchFeed::next() {
  if (batches_ == nullptr || at_ == batches_->size()) {
    batches_ = nullptr;
    Chunk* chunk = pipeline_->next();
    if (chunk == nullptr) return std::nullopt;
    batches_ = &chunk->batches;
    at_ = 0;
  }
  return std::move((*batches_)[at_++]);
}

}  // namespace mdsio
