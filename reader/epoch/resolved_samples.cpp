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

Located::Located(Shelf& shelf, std::vector<SampleRef> refs)
    : shelf_(&shelf), refs_(std::move(refs)), samples_(refs_.size()) {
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
      shards.push_back({ref.shard, shelf.table()[ref.shard].samples});
      table[at] = shards.size();
    }
    places[i] = table[at] - 1;
    if (ref.sample >= shards[places[i]].samples) {
      throw OutOfRange(cat(describe(i), " is past the end of the shard"));
    }
  }
  configs_.resize(shards.size());
  for (const Shard& shard : shards) {
    handles_.push_back({.stream = shelf.table().stream_number(shard.number)});
    leases_.push_back(shelf.lease(shard.number));
  }
  for (std::size_t i = 0; i < refs_.size(); ++i) {
    samples_[i] = {.shard = &handles_[places[i]], .index = refs_[i].index};
  }
}

void Located::set_config(std::size_t place, const ShardEntry& entry) {
  configs_[place] = entry.config;
  handles_[place].schema = &entry.config->schema;
}

bool Located::find_at_hand(const Purpose& purpose) {
  std::vector<ShardView> views(handles_.size());
  bool all = true;
  for (std::size_t place = 0; place < handles_.size(); ++place) {
    if (auto image = shelf_->find_complete(leases_[place], purpose)) {
      views[place] = image->view();
      set_config(place, image->origin().entry);
      handles_[place].owner = std::move(image);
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

void Located::fetch_rest(const Purpose& purpose, Reach reach, bool copy) {
  std::vector<std::vector<std::uint32_t>> positions(handles_.size());
  std::vector<std::size_t> places;
  bool any_remote = false, any_compressed = false;
  for (std::size_t i = 0; i < refs_.size(); ++i) {
    if (samples_[i].shard->owner) continue;
    if (positions[place_of(i)].empty()) {
      places.push_back(place_of(i));
      any_remote |= shelf_->table().stream_of(refs_[i].shard).remote;
      any_compressed |= shelf_->table()[refs_[i].shard].zip.has_value();
    }
    positions[place_of(i)].push_back(i);
  }
  if (places.empty()) return;
  const std::size_t cores = std::max<std::size_t>(default_threads() / purpose.processes, 1);
  // Mapping a file is quicker than starting a thread.
  const std::size_t threads = any_remote ? kParallelRequests : any_compressed ? cores : 1;
  const std::size_t threads_each = (threads + places.size() - 1) / places.size();
  parallel_for(places.size(), threads, [&](std::size_t i) {
    fetch_shard(places[i], positions[places[i]], purpose, reach, copy, threads_each);
  });
}

void Located::fetch_shard(std::size_t place, std::span<const std::uint32_t> positions,
                          const Purpose& purpose, Reach reach, bool copy, std::size_t threads) {
  std::vector<std::uint32_t> wanted;
  wanted.reserve(positions.size());
  for (const std::uint32_t i : positions) wanted.push_back(refs_[i].sample);
  shelf_->use(leases_[place], purpose, [&](const Opened& opened) {
    Image& image = *opened.image;
    if (reach == Reach::kWholeShard && !opened.is_excess && !image.is_complete()) {
      image.fill(threads);
    }
    std::vector<Bytes> found = image.fetch(wanted, threads);
    const ShardEntry& entry = image.origin().entry;
    set_config(place, entry);
    handles_[place].owner = copy || opened.is_excess ? copy_out(found, entry) : opened.image;
    for (std::size_t k = 0; k < positions.size(); ++k) samples_[positions[k]].bytes = found[k];
  });
  if (copy) leases_[place].reset();
}

void Located::pack() {
  std::size_t total = 0;
  for (const FedSample& sample : samples_) total += sample.bytes.size();
  const std::shared_ptr<Buffer> buffer = shelf_->buffers()->take(total);
  char* out = buffer->data();
  for (std::size_t i = 0; i < samples_.size(); ++i) {
    prefetch_after(samples_, i);
    move_to(out, samples_[i].bytes);
  }
  const auto owner = std::make_shared<Copies>(Copies{std::move(configs_), buffer});
  for (ShardHandle& handle : handles_) handle.owner = owner;
  leases_.clear();
}

std::string Located::describe(std::size_t i) const {
  const ShardTable& table = shelf_->table();
  const SampleRef& ref = refs_[i];
  return cat(printable(table.stream_of(ref.shard).store->url(table[ref.shard].file().basename)),
             ": sample ", ref.sample);
}

}  // namespace mdsio
