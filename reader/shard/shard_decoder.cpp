#include "reader/shard/shard_decoder.h"

#include "base/text.h"
#include "base/wait.h"

namespace mdsio {
namespace {

using Names = std::vector<std::string>;

Names hashes_of(const ShardFile& file, const FileRecord& record, HashCheck check) {
  if (check == HashCheck::kAll) return known_hashes(record.hashes);
  const std::string hash = file.hash_for(record);
  return hash.empty() ? Names() : Names{hash};
}

bool checks_contents(const ShardFile& file, HashCheck check) {
  return file.entry.zip && (check == HashCheck::kAll || file.hash_for(*file.entry.zip).empty());
}

}  // namespace

ShardDecoder::ShardDecoder(const ShardFile& file, HashCheck check, ByteSink on_raw)
    : file_(file),
      stored_hasher_(hashes_of(file, file.entry.file(), check)),
      raw_hasher_(checks_contents(file, check) ? hashes_of(file, file.entry.raw, check) : Names()),
      decompressor_(make_decompressor(file.codec(), file.entry.raw.bytes,
                                      [this, on_raw = std::move(on_raw)](Bytes raw) {
                                        raw_size_ += raw.size();
                                        if (file_.entry.zip)
                                          file_.stats->bytes_decoded += raw.size();
                                        raw_hasher_.update(raw);
                                        on_raw(raw);
                                      })) {}

void ShardDecoder::write(Bytes stored) {
  check_interrupt();
  stored_size_ += stored.size();
  if (const std::uint64_t size = file_.entry.file().bytes; stored_size_ > size) {
    file_.throw_damaged(cat("it has more than the ", size, " bytes that the index says"));
  }
  stored_hasher_.update(stored);
  file_.with_context([&] { decompressor_->write(stored); });
}

void ShardDecoder::finish() {
  const ShardEntry& entry = file_.entry;
  file_.check_size(stored_size_);
  file_.with_context([&] {
    stored_hasher_.check(entry.file().hashes);
    decompressor_->finish();
    if (raw_size_ != entry.raw.bytes) {
      throw CorruptData(
          cat("it decompresses to ", raw_size_, " bytes, but the index says ", entry.raw.bytes));
    }
    raw_hasher_.check(entry.raw.hashes);
  });
}

}  // namespace mdsio
