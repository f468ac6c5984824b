#include "reader/shard/shard_data.h"

#include <fcntl.h>

#include <optional>

#include "reader/cache/mapping.h"

namespace mdsio {
namespace {

// A process can have only so many mappings, and a file this small is read as quickly as mapped.
constexpr std::uint64_t kLargestCopied = 64 << 10;

class MappedData final : public ShardData {
 public:
  explicit MappedData(ShardFile stored) : ShardData(std::move(stored), Placement::kInPlace) {
    const FileRecord& record = file().entry.raw;
    const File opened(*file().store->local_path(record.basename), O_RDONLY | O_NONBLOCK);
    file().check_size(opened.size());
    if (record.bytes <= kLargestCopied) {
      copy_.resize(record.bytes);
      file().check_size(opened.read_at(0, {copy_.data(), copy_.size()}));
    } else {
      mapping_.emplace(opened, record.bytes);
    }
    const Bytes shard = mapping_ ? mapping_->bytes() : copy_.view();
    if (!file().validate_hash.empty()) file().check_hash(shard);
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
  view_ = file_.with_context([&] { return ShardView(shard, file_.entry.samples); });
  complete_.store(true, std::memory_order_release);
}

std::shared_ptr<ShardData> map_in_place(ShardFile file) {
  return std::make_shared<MappedData>(std::move(file));
}

}  // namespace mdsio
