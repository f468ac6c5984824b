#include "reader/shard/describe.h"

#include <algorithm>
#include <utility>

#include "base/wait.h"
#include "format/codec.h"
#include "format/decode.h"
#include "format/hash.h"
#include "format/layout.h"
#include "index/index_json.h"

namespace mdsio {
namespace {

// Measures and hashes a file. The shard's config names the hashes, so the bytes before it are kept.
class Recorder {
 public:
  void start(const std::vector<std::string>& algorithms) {
    hasher_.emplace(algorithms).update(std::exchange(early_, {}));
  }
  void write(Bytes bytes) {
    size_ += bytes.size();
    if (hasher_) return hasher_->update(bytes);
    early_ += bytes;
  }
  FileRecord record(std::string_view name) const {
    return {std::string(name), size_, hasher_->digests()};
  }

 private:
  std::optional<MultiHasher> hasher_;
  std::string early_;
  std::uint64_t size_ = 0;
};

}  // namespace

std::string_view raw_name(std::string_view file) {
  constexpr std::string_view kSuffix = ".mds";
  return file.substr(0, file.rfind(kSuffix) + kSuffix.size());
}

ShardEntry describe_shard(Store& store, const std::string& file) {
  const std::string suffix = file.substr(std::min(raw_name(file).size() + 1, file.size()));
  const Codec::Kind kind = Codec::parse(suffix).kind;
  ShardEntry shard;
  Recorder raw;
  Recorder zip;
  const auto configure = [&](Bytes text) {
    ShardConfig config = parse_config(text);
    if (Codec::parse(config.compression).kind != kind) config.compression = suffix;
    std::erase_if(config.hashes, [](const std::string& name) {
      Digests one;
      one.add(name, "0");
      return known_hashes(one).empty();
    });
    raw.start(config.hashes);
    zip.start(config.hashes);
    shard.config = std::make_shared<const ShardConfig>(std::move(config));
  };
  ShardScanner scanner(std::nullopt, [&](Bytes sample) {
    if (shard.samples++ == 0) configure(scanner.config());
    check_sample(shard.config->schema, sample);
  });
  const auto decompressor = make_decompressor(kind, kMaxShardBytes, [&](Bytes bytes) {
    check_interrupt();
    raw.write(bytes);
    scanner.write(bytes);
  });
  store.read(file, {}, [&](std::uint64_t /*offset*/, Bytes bytes) {
    if (!suffix.empty()) zip.write(bytes);
    decompressor->write(bytes);
  });
  decompressor->finish();
  scanner.finish();
  if (shard.samples == 0) configure(scanner.config());
  shard.raw = raw.record(raw_name(file));
  if (!suffix.empty()) shard.zip = zip.record(file);
  return shard;
}

}  // namespace mdsio
