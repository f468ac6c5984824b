#include <mdsio/verify.h>
#include <mdsio/warning.h>

#include "base/text.h"
#include "index/checksums_file.h"
#include "index/report.h"
#include "index/snapshot.h"
#include "maintain/check_shards.h"
#include "reader/shard/scan.h"

namespace mdsio {
namespace {

ShardOutcome check_quickly(const ShardFile& file) {
  file.stat();
  return {.lacks_checksums =
              needs_block_checksums(file.entry) && !has_checksums_file(*file.store, file.entry)};
}

void check_blocks(const ShardFile& file, const BlockChecksums& stored,
                  const BlockChecksums& actual) {
  if (!has_hash(file.entry)) return file.with_context([&] { stored.check(actual); });
  if (stored.sums == actual.sums) return;
  throw CorruptData(cat(printable(file.store->url(block_checksums_name(file.entry))),
                        ": these checksums disagree with the shard, which matches its hash. ",
                        "Remove the file, and run `mds checksum ", shell_word(file.store->url()),
                        '`'));
}

ShardOutcome check_fully(const ShardFile& file) {
  file.stat();
  std::optional<BlockChecksums> stored;
  try {
    stored = load_block_checksums(*file.store, file.entry);
  } catch (const CorruptData&) {
    verify_shard(file);  // Damage to the shard itself is the more important news.
    throw;
  }
  if (!stored) {
    return {.pieces = verify_shard(file), .lacks_checksums = needs_block_checksums(file.entry)};
  }
  BlockChecksumsBuilder blocks(stored->block_size);
  verify_shard(file, [&](Bytes raw) { blocks.update(raw); });
  check_blocks(file, *stored, blocks.finish());
  return {};
}

void warn_of_missing_side_files(Store& store, const IndexState& state) {
  for (const std::string& file : side_files(state)) {
    if (store.stat(file)) continue;
    warn(cat(store.url(file), ": this file of rejects or of ingested inputs is missing"));
  }
}

}  // namespace

VerifyResult verify(const Location& dataset, const VerifyOptions& options) {
  const auto store = dataset.open(options.storage);
  Index index = load_existing(*store).index;
  warn_of_missing_side_files(*store, index.state);
  const auto outcomes =
      check_shards(*store, index, options.quick ? check_quickly : check_fully, options.on_progress);
  VerifyResult result{.revision = index.state.revision,
                      .shards = index.shards.size(),
                      .samples = index.samples(),
                      .bad = bad_shards(index, outcomes)};
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    result.bytes += index.shards[i].file().bytes;
    result.pieces += outcomes[i].pieces;
    if (!has_hash(index.shards[i])) ++result.unhashed_shards;
    if (outcomes[i].lacks_checksums) ++result.shards_without_checksums;
  }
  return result;
}

}  // namespace mdsio
