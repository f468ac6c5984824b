#include "maintain/query/keys.h"

#include "base/endian.h"
#include "base/fork_shield.h"

namespace mdsio {

std::size_t KeyTable::place_of(const KeyHash& key) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t at = key[1] & mask;
  while (slots_[at].number != kFree && slots_[at].key != key) at = (at + 1) & mask;
  return at;
}

std::uint64_t KeyTable::insert(const KeyedSample& sample) {
  if (2 * size_ >= slots_.size()) {
    const auto old =
        std::exchange(slots_, std::vector<KeyedSample>(2 * slots_.size(), {{}, kFree}));
    for (const KeyedSample& slot : old) {
      if (slot.number != kFree) slots_[place_of(slot.key)] = slot;
    }
  }
  KeyedSample& slot = slots_[place_of(sample.key)];
  if (slot.number == kFree) {
    slot = sample;
    ++size_;
  }
  return slot.number;
}

std::optional<std::uint64_t> KeyTable::find(const KeyHash& key) const {
  const std::uint64_t number = slots_[place_of(key)].number;
  return number == kFree ? std::nullopt : std::optional(number);
}

Buckets<KeyedSample> scan_keys(const RowSource& source, const KeyScan& how) {
  // The scanning threads replace a group's data by a hash for each selected sample: zero for null.
  const auto hash_keys = [&](SampleGroup& group) {
    const ForkShield shield;
    Evaluator evaluator(source.key());
    const Schema& schema = source.schema_of(*group.shard);
    std::string hashes;
    hashes.reserve(group.selected.size() * sizeof(KeyHash));
    source.for_each(group, [&](std::uint64_t /*number*/, Bytes sample) {
      append_le(hashes, evaluator.key(schema, sample, how.digits_are_numbers).value_or(KeyHash()));
    });
    group.data.swap(hashes);
  };
  Buckets<KeyedSample> keys(how.buckets);
  const auto scanner = source.scan(hash_keys, how.skipped);
  while (const auto group = scanner->next()) {
    for (std::size_t i = 0; i < group->selected.size(); ++i) {
      const KeyedSample sample{load<KeyHash>(&group->data[i * sizeof(KeyHash)]),
                               group->first + group->selected[i]};
      const bool is_null = sample.key == KeyHash();
      how.on_sample(sample.number, is_null);
      if (!is_null) keys.add(sample.key[0] % keys.size(), sample);
    }
    if (how.on_progress) how.on_progress(group->first + group->size(), source.samples());
  }
  return keys;
}

Copies find_copies(const RowSource& source, const Progress::Listener& on_progress) {
  Copies copies{{source.samples(), false}, {source.samples(), false}};
  const Buckets<KeyedSample> keys = scan_keys(
      source, {.buckets = buckets_for(source.samples()),
               .on_sample = [&](std::uint64_t number, bool) { copies.selected.set(number); },
               .on_progress = on_progress});
  for (std::size_t bucket = 0; bucket < keys.size(); ++bucket) {
    KeyTable first;
    keys.for_each(bucket, [&](const KeyedSample& sample) {
      if (first.insert(sample) != sample.number) copies.later.set(sample.number);
    });
  }
  return copies;
}

std::string describe_key(const RowSource& source, std::uint64_t number) {
  std::vector<bool> skipped;
  std::uint64_t first = 0;
  for (const ShardEntry& shard : source.shards()) {
    skipped.push_back(number - std::exchange(first, first + shard.samples) >= shard.samples);
  }
  const auto scanner = source.scan(nullptr, skipped, /*filters=*/false);
  while (const auto group = scanner->next()) {
    if (number >= group->first + group->size()) continue;
    const ForkShield shield;
    Evaluator evaluator(source.key());
    evaluator.key(source.schema_of(*group->shard), (*group)[number - group->first], true);
    return evaluator.describe_result();
  }
  throw OutOfRange("there is no such sample");
}

}  // namespace mdsio
