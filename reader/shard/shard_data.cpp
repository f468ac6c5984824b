#include "reader/shard/shard_data.h"

#include <fcntl.h>

#include <optional>

#include "format/hash.h"
#include "reader/cache/mapping.h"

namespace mdsio {
namespace {

// A process can have only so many mappings, and a file this small is read as quickly as mapped.
constexpr std::uint64_t kLargestCopied = 64 << 10;

class MappedData final : public ShardData {
 public:
  explicit MappedData(ShardFile from) : ShardData(std::move(from), Placement::kInPlace) {
    const FileRecord& record = origin().entry.raw;
    const File file(*origin().store->local_path(record.basename), O_RDONLY | O_NONBLOCK);
    origin().check_size(file.size());
    if (record.bytes <= kLargestCopied) {
      copy_.resize(record.bytes);
      origin().check_size(file.read_at(0, {copy_.data(), copy_.size()}));
    } else {
      mapping_.emplace(file, record.bytes);
    }
    const Bytes shard = mapping_ ? mapping_->bytes() : copy_.view();
    if (!origin().validate_hash.empty()) {
      const std::string hash = origin().hash_for(record);
      origin().check_hash(record, hash, hash_hex(hash, shard));
    }
    set_complete(shard);
  }

  void fill(std::size_t /*threads*/) override {
    if (mapping_) mapping_->warm();
  }

 private:
  std::optional<Mapping> mapping_;
  Buffer copy_;
};

}  // namespace

std::vector<Bytes> ShardData::fetch(std::span<const std::uint32_t> samples, std::size_t threads) {
  if (!is_complete()) fill(threads);
  std::vector<Bytes> found;
  found.reserve(samples.size());
  for (const std::uint32_t sample : samples) found.push_back(view_[sample]);
  return found;
}

void ShardData::set_complete(Bytes shard) {
  view_ = origin_.naming([&] { return ShardView(shard, origin_.entry.samples); });
  complete_.store(true, std::memory_order_release);
}

std::shared_ptr<ShardData> map_in_place(ShardFile origin) {
  return std::make_shared<MappedData>(std::move(origin));
}

}  // namespace mdsio
