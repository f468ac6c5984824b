#include "writer/shard_builder.h"

#include "base/wait.h"
#include "format/hash.h"
#include "format/layout.h"
#include "writer/piece_packer.h"

namespace mdsio {
namespace {

FileRecord describe(const Payload& file, const ShardConfig& config) {
  MultiHasher hasher(config.hashes);
  if (!config.hashes.empty()) {
    file.read({}, [&](Bytes bytes) {
      check_interrupt();
      hasher.update(bytes);
    });
  }
  return {.bytes = file.size(), .hashes = hasher.digests()};
}

}  // namespace

ShardBuilder::ShardBuilder(std::shared_ptr<const ShardConfig> config,
                           std::shared_ptr<TaskGroup> tasks, ChunkPool& chunks,
                           std::filesystem::path spool_folder)
    : config_(std::move(config)), chunks_(chunks), spool_folder_(std::move(spool_folder)) {
  Spool::ChunkSink on_chunk;
  if (tasks) {
    packer_ = std::make_shared<PiecePacker>(Codec::parse(config_->compression), std::move(tasks),
                                            chunks, spool_folder_);
    on_chunk = std::bind_front(&PiecePacker::add_body, packer_.get());
  }
  raw_ = std::make_shared<Spool>(chunks, spool_folder_, std::move(on_chunk));
}

void ShardBuilder::close() {
  raw_->close();
  raw_->set_prefix(shard_header(config_json(*config_), ends_));
  if (packer_) packer_->add_header(raw_, raw_->prefix());
}

ShardBuilder::Sealed ShardBuilder::seal() {
  ShardEntry entry{.config = config_, .samples = samples(), .raw = describe(*raw_, *config_)};
  if (config_->compression.empty()) return {std::move(entry), *raw_};
  if (!packer_) {
    zip_ = std::make_unique<Spool>(chunks_, spool_folder_);
    const auto compressor = make_compressor(Codec::parse(config_->compression), raw_->size(),
                                            [&](Bytes bytes) { zip_->append(bytes); });
    raw_->read({}, [&](Bytes bytes) {
      check_interrupt();
      compressor->write(bytes);
    });
    compressor->finish();
    zip_->close();
  }
  raw_.reset();
  const Payload& file = packer_ ? packer_->finish() : *zip_;
  entry.zip = describe(file, *config_);
  return {std::move(entry), file};
}

}  // namespace mdsio
