#include <algorithm>

#include <mdsio/verify.h>
#include <mdsio/warning.h>

#include "base/text.h"
#include "index/checksums_file.h"
#include "index/columns.h"
#include "index/index_json.h"
#include "index/report.h"
#include "index/snapshot.h"
#include "maintain/check_shards.h"
#include "maintain/verify_derived.h"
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

std::string describe_columns(const Schema& schema) {
  std::string text;
  for (const Column& column : schema) {
    text += cat(text.empty() ? "" : ", ", quote(column.name), ' ',
                printable(column.encoding.to_string()));
  }
  return text;
}

// Readers go by the index alone, and would give wrong values wherever the sizes happen to fit.
// Empty if the shard's own settings agree with it, or cannot be understood: no reader needs them.
std::string find_contradiction(const ShardEntry& entry, Bytes config) {
  try {
    const std::string own = describe_columns(parse_config(config).schema);
    const std::string listed = describe_columns(entry.config->schema);
    if (own == listed) return {};
    return cat("the index contradicts the shard, which was written with the columns ", own,
               ", not ", listed, ". Correct the index, or move it away and run `mds reindex`");
  } catch (const Error&) {
    return {};
  }
}

ShardOutcome check_contents(const ShardFile& file, const ByteSink& on_config) {
  file.stat();
  std::optional<BlockChecksums> stored;
  try {
    stored = load_block_checksums(*file.store, file.entry);
  } catch (const CorruptData&) {
    verify_shard(file);  // Damage to the shard itself is the more important news.
    throw;
  }
  if (!stored) {
    return {.pieces = verify_shard(file, {}, on_config),
            .lacks_checksums = needs_block_checksums(file.entry)};
  }
  BlockChecksumsBuilder blocks(stored->block_size);
  verify_shard(file, [&](Bytes raw) { blocks.update(raw); }, on_config);
  check_blocks(file, *stored, blocks.finish());
  return {};
}

ShardOutcome check_fully(const ShardFile& file) {
  std::string contradiction;
  ShardOutcome outcome;
  try {
    outcome = check_contents(
        file, [&](Bytes config) { contradiction = find_contradiction(file.entry, config); });
  } catch (const CorruptData&) {
    if (contradiction.empty()) throw;
    // The wrong columns explain the error, unless the shard's bytes are wrong too.
    scan_shard(*file.store, file.entry, [](Bytes /*sample*/) {});
  }
  if (!contradiction.empty()) outcome.problem = cat(printable(file.url()), ": ", contradiction);
  return outcome;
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
  evolved_columns(index);  // Throws if no reader could open the dataset.
  warn_of_missing_side_files(*store, index.state);
  const auto outcomes =
      check_shards(*store, index, options.quick ? check_quickly : check_fully, options.on_progress);
  VerifyResult result{.revision = index.state.revision,
                      .shards = index.shards.size(),
                      .samples = index.samples(),
                      .bad = bad_shards(index, outcomes)};
  std::ranges::move(
      check_derived(*store, index, options.quick ? check_quickly : check_fully, !options.quick),
      std::back_inserter(result.bad));
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    result.bytes += index.shards[i].file().bytes;
    result.pieces += outcomes[i].pieces;
    if (!has_hash(index.shards[i])) ++result.unhashed_shards;
    if (outcomes[i].lacks_checksums) ++result.shards_without_checksums;
  }
  return result;
}

}  // namespace mdsio
