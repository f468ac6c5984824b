#include "reader/shard/joined_scanner.h"

#include <algorithm>

#include "base/text.h"

namespace mdsio {
namespace {

using Groups = std::vector<std::shared_ptr<const SampleGroup>>;

// Flags the shards of a group whose samples all belong to shards of `own` that are skipped.
std::vector<bool> skipped_in(std::span<const ShardEntry> group, std::span<const ShardEntry> own,
                             const std::vector<bool>& skipped) {
  std::vector<bool> flags(group.size(), true);
  std::uint64_t own_end = 0, begin = 0;
  for (std::size_t i = 0, at = 0; i < own.size(); ++i) {
    const std::uint64_t own_begin = std::exchange(own_end, own_end + own[i].samples);
    if (skipped[i] || own_begin == own_end) continue;
    for (; at < group.size() && begin < own_end; begin += group[at++].samples) {
      const std::uint64_t end = begin + group[at].samples;
      if (end > own_begin) flags[at] = false;
      if (end > own_end) break;
    }
  }
  return flags;
}

void join(const Groups& groups, std::uint64_t end, SampleGroup& joined) {
  std::size_t bytes = 0;
  for (const auto& group : groups) {
    bytes += (*group)[end - 1 - group->first].end() - (*group)[joined.first - group->first].begin();
  }
  joined.data.resize(bytes);
  joined.ends.reserve(end - joined.first);
  std::vector<SamplePart> parts(groups.size());
  char* out = joined.data.data();
  for (std::uint64_t number = joined.first; number < end; ++number) {
    for (std::size_t i = 0; i < groups.size(); ++i) {
      parts[i] = {&groups[i]->shard->config->schema, (*groups[i])[number - groups[i]->first]};
    }
    out = join_sample(parts, out);
    joined.ends.push_back(out - joined.data.data());
  }
}

}  // namespace

JoinedScanner::JoinedScanner(Store& store, std::span<const ShardEntry> shards,
                             const AddedColumns* added, std::uint64_t samples,
                             DatasetScanner::Prepare prepare, std::vector<bool> skipped)
    : store_(store),
      shards_(shards),
      added_(added),
      samples_(samples),
      prepare_(std::move(prepare)),
      skipped_(std::move(skipped)) {
  skipped_.resize(shards.size());
  if (added == nullptr || added->reads_own()) {
    parts_.push_back({std::make_unique<DatasetScanner>(
        store, shards, samples, added == nullptr ? prepare_ : nullptr, skipped_)});
  }
  if (added == nullptr) return;
  for (const AddedColumns::Group& group : added->groups()) {
    parts_.push_back({std::make_unique<DatasetScanner>(
        store, *group.shards, samples, nullptr, skipped_in(*group.shards, shards, skipped_))});
  }
}

std::optional<SampleGroup> JoinedScanner::next() {
  if (added_ == nullptr) return parts_.front().scanner->next();
  for (bool has_more = true; has_more && queue_.status().jobs <= 2 * default_threads();) {
    has_more = push_next();
  }
  std::optional<SampleGroup> group = queue_.pop();
  // The hash of a large shard is checked only after its last sample.
  for (Part& part : parts_) {
    while (!group && part.scanner->next()) continue;
  }
  return group;
}

// Queues the samples from `position_` to the nearest end of a shard or of a part's group.
bool JoinedScanner::push_next() {
  for (; shard_ < shards_.size(); position_ = shard_begin_ += shards_[shard_++].samples) {
    if (!skipped_[shard_] && position_ < shard_begin_ + shards_[shard_].samples) break;
  }
  if (position_ >= samples_ || shard_ == shards_.size()) return false;
  std::uint64_t end = std::min(samples_, shard_begin_ + shards_[shard_].samples);
  Groups groups;
  for (Part& part : parts_) {
    while (!part.group || part.group->first + part.group->size() <= position_) {
      part.group = std::make_shared<const SampleGroup>(part.scanner->next().value());
    }
    end = std::min(end, part.group->first + part.group->size());
    groups.push_back(part.group);
  }
  queue_.push([this, groups = std::move(groups), shard = &shards_[shard_],
               first = std::exchange(position_, end), end] {
    SampleGroup joined{shard, first};
    try {
      join(groups, end, joined);
    } catch (const CorruptData& error) {
      throw CorruptData(cat(store_.url(), ": sample ", first + joined.size(), ": ", error.what()));
    }
    if (prepare_) prepare_(joined);
    return joined;
  });
  return true;
}

}  // namespace mdsio
