#include <algorithm>
#include <charconv>
#include <map>

#include <mdsio/reindex.h>

#include "base/executor.h"
#include "base/text.h"
#include "index/columns.h"
#include "index/commit.h"
#include "index/index_json.h"
#include "index/names.h"
#include "reader/shard/describe.h"
#include "reader/shard/scan.h"
#include "reader/shard/shard_file.h"

namespace mdsio {
namespace {

constexpr std::string_view kPrefix = "shard.";

// The files with one number: a shard, compressed or not or both.
struct Candidate {
  std::uint64_t number = 0;
  std::vector<std::string> files;  // The compressed one first.
  std::optional<ShardEntry> shard;
  std::string problem;
};

std::vector<Candidate> find_candidates(Store& store) {
  std::map<std::uint64_t, std::vector<std::string>> numbered;
  for (const ObjectInfo& file : store.list(kPrefix)) {
    if (!folder_of(file.key).empty() || !is_shard_name(file.key)) continue;
    std::uint64_t number = 0;
    std::from_chars(&file.key[kPrefix.size()], file.key.data() + file.key.size(), number);
    auto& files = numbered[number];
    if (!files.empty() && files.front() != raw_name(file.key)) {
      throw InvalidArgument(cat(store.url(), ": ", files.front(), " and ", file.key,
                                " have the same number, and only the index knew which belongs to "
                                "the dataset. Move one of them away, or give it a free number"));
    }
    files.insert(files.begin(), file.key);
  }
  if (numbered.empty()) {
    throw NotFound(cat(store.url(), ": this folder has no files like shard.00000.mds to index"));
  }
  std::vector<Candidate> candidates;
  candidates.reserve(numbered.size());
  for (auto& [number, files] : numbered) candidates.push_back({number, std::move(files)});
  return candidates;
}

void examine(Store& store, Candidate& candidate) {
  for (const std::string& file : candidate.files) {
    try {
      candidate.shard = describe_shard(store, file);
      const auto pieces = ShardFile::in(store, *candidate.shard).read_piece_table();
      if (pieces && pieces->front().slice_size > 0)
        candidate.shard->piece_size = pieces->front().slice_size;
      return;
    } catch (const CorruptData& error) {
      candidate.problem = cat(file, " is damaged: ", error.what());
    }
  }
}

std::vector<ShardEntry> choose(const Store& store, std::vector<Candidate>& candidates,
                               const ReindexOptions& options, std::vector<std::string>& left_out) {
  std::vector<ShardEntry> shards;
  std::uint64_t next = 0;
  for (Candidate& candidate : candidates) {
    if (candidate.number != next) {
      left_out.push_back(candidate.number == next + 1
                             ? cat("shard ", next, " is missing")
                             : cat("shards ", next, " to ", candidate.number - 1, " are missing"));
    }
    next = candidate.number + 1;
    if (!candidate.shard) {
      left_out.push_back(candidate.problem);
      continue;
    }
    if (!left_out.empty() && !options.skip_bad) {
      throw CorruptData(cat(store.url(), ": ", left_out.front(), ", and sound shards follow. ",
                            "Use --skip-bad (skip_bad=True) to index those all the same"));
    }
    ShardEntry& shard = *candidate.shard;
    const auto& previous = (shards.empty() ? shard : shards.back()).config;
    if (!options.evolve && previous->schema != shard.config->schema) {
      throw InvalidArgument(cat(store.url(shard.file().basename),
                                ": its columns differ from those of the shards before it: ",
                                previous->schema.describe_difference(shard.config->schema),
                                ". If the columns have grown, use --evolve (evolve=True)"));
    }
    if (*previous == *shard.config) shard.config = previous;
    shards.push_back(std::move(shard));
  }
  if (shards.empty()) throw CorruptData(cat(store.url(), ": no shard is sound: ", left_out.back()));
  return shards;
}

[[noreturn]] void refuse_existing(const Store& store) {
  throw AlreadyExists(cat(store.url(kIndexName), ": the folder has an index. `mds verify` checks ",
                          "it; move it away to build another"));
}

bool is_valid(const Object& index) {
  try {
    parse_index(index.data, kIndexName);
    return true;
  } catch (const CorruptData&) {
    return false;
  }
}

}  // namespace

ReindexResult reindex(const Location& folder, const ReindexOptions& options) {
  const auto store = folder.open(options.storage);
  const auto damaged = store->get(kIndexName, kMaxIndexBytes);
  if (damaged && is_valid(*damaged)) refuse_existing(*store);
  if (!options.dry_run) store->check_writable(!damaged);

  auto candidates = find_candidates(*store);
  parallel_for(candidates.size(), scan_threads(*store),
               [&](std::size_t i) { examine(*store, candidates[i]); });
  ReindexResult result;
  Index index{.shards = choose(*store, candidates, options, result.left_out)};
  mark_if_evolved(*store, index);
  result.shards = index.shards.size();
  result.samples = index.samples();
  if (options.dry_run) return result;

  // The damaged index may help the user to recover more, so it is kept as a retired index.
  const std::string kept = retired_index_name(0);
  IndexSnapshot snapshot;
  if (damaged) {
    store->create(kept, BytesPayload(damaged->data.view()));
    snapshot.version = damaged->version;
  }
  commit(*store, snapshot, "reindex", [&](IndexEdit& edit) {
    if (!edit.index.state.lineage.empty()) refuse_existing(*store);
    edit.index.shards = index.shards;
    mark_evolved(edit.index, has_evolved(index));
    edit.index.state = {.lineage = new_lineage(), .revision = 1};
    if (damaged) edit.retire(kept);
    return true;
  });
  return result;
}

}  // namespace mdsio
