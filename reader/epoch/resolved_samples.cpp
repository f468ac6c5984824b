#include "reader/epoch/resolved_samples.h"

#include <algorithm>
#include <bit>

#include "base/executor.h"
#include "base/text.h"

namespace mdsio {
namespace {

// Range reads spend their time waiting, so many run at once.
constexpr std::size_t kParallelRequests = 32;

struct Copies {
  std::vector<std::shared_ptr<const ShardConfig>> configs;
  std::shared_ptr<Buffer> bytes;
};

void move_to(char*& out, Bytes& sample) {
  char* end = std::copy_n(sample.data(), sample.size(), out);
  sample = {std::exchange(out, end), end};
}

// Points `samples` to copies of their bytes, and returns the owner of those.
std::shared_ptr<const void> copy_out(std::vector<Bytes>& samples, const ShardEntry& entry) {
  std::size_t total = 0;
  for (const Bytes sample : samples) total += sample.size();
  const auto copies =
      std::make_shared<Copies>(Copies{{entry.config}, std::make_shared<Buffer>(total)});
  char* out = copies->bytes->data();
  for (Bytes& sample : samples) move_to(out, sample);
  return copies;
}

}  // namespace

ResolvedSamples::ResolvedSamples(ShardCache& cache, std::vector<SampleRef> refs)
    : cache_(&cache), refs_(std::move(refs)), samples_(refs_.size()) {
  // An open-addressed table from a shard to its place in the lists, plus one.
  std::vector<std::uint32_t> table(std::bit_ceil(2 * refs_.size()));
  struct Shard {
    std::uint32_t number;
    std::uint64_t samples;
  };
  std::vector<Shard> shards;
  std::vector<std::uint32_t> places(refs_.size());
  const std::size_t mask = table.size() - 1;
  for (std::size_t i = 0; i < refs_.size(); ++i) {
    const SampleRef& ref = refs_[i];
    std::size_t at = ref.shard * std::size_t{0x9E3779B1} & mask;
    while (table[at] != 0 && shards[table[at] - 1].number != ref.shard) at = (at + 1) & mask;
    if (table[at] == 0) {
      shards.push_back({ref.shard, cache.table()[ref.shard].samples});
      table[at] = shards.size();
    }
    places[i] = table[at] - 1;
    if (ref.sample >= shards[places[i]].samples) {
      throw OutOfRange(cat(describe(i), " is past the end of the shard"));
    }
  }
  configs_.resize(shards.size());
  for (const Shard& shard : shards) {
    owners_.push_back({.stream = cache.table().stream_number(shard.number)});
    handles_.push_back(cache.handle(shard.number));
  }
  for (std::size_t i = 0; i < refs_.size(); ++i) {
    samples_[i] = {.shard = &owners_[places[i]], .index = refs_[i].index};
  }
}

void ResolvedSamples::set_config(std::size_t place, const ShardEntry& entry) {
  configs_[place] = entry.config;
  owners_[place].schema = &entry.config->schema;
}

bool ResolvedSamples::find_in_open_shards(const AccessHint& hint) {
  std::vector<ShardView> views(owners_.size());
  bool all = true;
  for (std::size_t place = 0; place < owners_.size(); ++place) {
    if (auto data = cache_->find_complete(handles_[place], hint)) {
      views[place] = data->view();
      set_config(place, data->file().entry);
      owners_[place].owner = std::move(data);
    } else {
      all = false;
    }
  }
  for (std::size_t i = 0; i < refs_.size(); ++i) {
    const ShardView& view = views[place_of(i)];
    if (view.size() != 0) samples_[i].bytes = view[refs_[i].sample];
  }
  return all;
}

void ResolvedSamples::fetch_rest(const AccessHint& hint, bool copy) {
  std::vector<std::vector<std::uint32_t>> positions(owners_.size());
  std::vector<std::size_t> places;
  bool any_remote = false, any_compressed = false;
  for (std::size_t i = 0; i < refs_.size(); ++i) {
    if (samples_[i].shard->owner) continue;
    if (positions[place_of(i)].empty()) {
      places.push_back(place_of(i));
      any_remote |= cache_->table().stream_of(refs_[i].shard).remote;
      any_compressed |= cache_->table()[refs_[i].shard].zip.has_value();
    }
    positions[place_of(i)].push_back(i);
  }
  if (places.empty()) return;
  const std::size_t cores = std::max<std::size_t>(default_threads() / hint.processes, 1);
  // Mapping a file is quicker than starting a thread.
  const std::size_t threads = any_remote ? kParallelRequests : any_compressed ? cores : 1;
  const std::size_t threads_each = (threads + places.size() - 1) / places.size();
  parallel_for(places.size(), threads, [&](std::size_t i) {
    fetch_shard(places[i], positions[places[i]], hint, copy, threads_each);
  });
}

void ResolvedSamples::fetch_shard(std::size_t place, std::span<const std::uint32_t> positions,
                                  const AccessHint& hint, bool copy, std::size_t threads) {
  std::vector<std::uint32_t> wanted;
  wanted.reserve(positions.size());
  for (const std::uint32_t i : positions) wanted.push_back(refs_[i].sample);
  cache_->use(handles_[place], hint, [&](const OpenedShard& opened) {
    ShardData& data = *opened.data;
    if (hint.whole_shard && !opened.is_over_limit && !data.is_complete()) {
      data.fill(threads);
    }
    std::vector<Bytes> found = data.fetch(wanted, threads);
    const ShardEntry& entry = data.file().entry;
    set_config(place, entry);
    owners_[place].owner = copy || opened.is_over_limit ? copy_out(found, entry) : opened.data;
    for (std::size_t k = 0; k < positions.size(); ++k) samples_[positions[k]].bytes = found[k];
  });
  if (copy) handles_[place].reset();
}

void ResolvedSamples::pack() {
  std::size_t total = 0;
  for (const ResolvedSample& sample : samples_) total += sample.bytes.size();
  const std::shared_ptr<Buffer> buffer = cache_->buffers()->take(total);
  char* out = buffer->data();
  for (std::size_t i = 0; i < samples_.size(); ++i) {
    prefetch_after(samples_, i);
    move_to(out, samples_[i].bytes);
  }
  const auto owner = std::make_shared<Copies>(Copies{std::move(configs_), buffer});
  for (SampleOwner& shard : owners_) shard.owner = owner;
  handles_.clear();
}

}  // namespace mdsio
