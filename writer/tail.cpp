#include "writer/tail.h"

#include "base/text.h"
#include "format/layout.h"
#include "index/names.h"
#include "reader/shard/scan.h"

namespace mdsio {

bool copy_tail(Store& store, const ShardEntry& tail, const Schema& schema, std::uint64_t next_bytes,
               ShardWriter& shard_writer) {
  // A shard in a subfolder belongs to another dataset, which was merged into this one.
  if (!folder_of(tail.file().basename).empty() || tail.config->schema != schema) return false;
  const std::uint64_t header = offset_position(tail.samples + 1) + config_json(*tail.config).size();
  const std::uint64_t expected = tail.raw.bytes - std::min(header, tail.raw.bytes);
  if (!shard_writer.fits(tail.samples + 1, expected + next_bytes)) return false;

  // Another tool may have written a shorter config than ours. The samples are then larger than
  // expected, so check again while copying.
  std::uint64_t bytes = next_bytes;
  const auto fits = [&] { return shard_writer.fits(tail.samples + 1, bytes); };
  try {
    scan_shard(store, tail, [&](Bytes sample) {
      bytes += sample.size();
      if (fits()) shard_writer.append(sample);
    });
  } catch (const CorruptData& error) {
    throw CorruptData(cat(error.what(), ". An append with tail=\"new\" does not read it"));
  }
  if (!fits()) shard_writer.discard();
  return fits();
}

ShardEntry rewrite_without(const std::shared_ptr<Store>& store, const ShardEntry& shard,
                           std::uint64_t skip, ShardWriterOptions options) {
  options.on_cut = nullptr;
  options.on_stored = nullptr;
  options.plain_names = false;
  ShardWriter shard_writer(store, std::move(options));
  std::uint64_t seen = 0;
  scan_shard(*store, shard, [&](Bytes sample) {
    if (++seen > skip) shard_writer.append(sample);
  });
  return shard_writer.take_all().at(0);
}

}  // namespace mdsio
