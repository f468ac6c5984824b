#include "maintain/columns/receipts.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <unordered_map>

#include "base/executor.h"
#include "base/text.h"
#include "index/index_json.h"
#include "index/names.h"
#include "index/revisions.h"
#include "store/access.h"

namespace mdsio {
namespace {

using Json = nlohmann::json;

constexpr const char* kKey = "mdsio_part";
constexpr std::size_t kReadingThreads = 16;

std::string kind_of(const std::string& job) { return "part-" + job; }

// A receipt only saves work, so one that is gone, damaged or of another version does not count.
std::optional<PartReceipt> read_receipt(Store& store, const std::string& file) {
  try {
    std::optional<Index> list = load_saved_index(store, file);
    if (!list) return std::nullopt;
    const Json json = Json::parse(list->other_keys[kKey]);
    if (json.at("version") != 1) return std::nullopt;
    return PartReceipt{json.at("lineage"), json.at("first"), json.at("revision"),
                       json.at("gc_revision"), std::move(list->shards)};
  } catch (const CorruptData&) {
    return std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

// The same test as check_not_collected(), from a listing.
bool has_its_shards(const PartReceipt& receipt, const IndexState& state,
                    const std::unordered_map<std::string, Time>& written) {
  const auto seconds = [](Time time) { return std::chrono::floor<std::chrono::seconds>(time); };
  return std::ranges::all_of(files_of(receipt.shards), [&](const std::string& file) {
    return written.contains(file) && (receipt.gc_revision == state.gc_revision ||
                                      seconds(written.at(file)) > seconds(state.gc_cutoff));
  });
}

}  // namespace

std::uint64_t PartReceipt::end() const {
  std::uint64_t end = first;
  for (const ShardEntry& shard : shards) end += shard.samples;
  return end;
}

void store_receipt(Store& store, const std::string& job, const PartReceipt& receipt) {
  const Json part = {{"version", 1},
                     {"lineage", receipt.lineage},
                     {"first", receipt.first},
                     {"revision", receipt.revision},
                     {"gc_revision", receipt.gc_revision}};
  const std::string text =
      serialize_list({.shards = receipt.shards, .other_keys = {{kKey, part.dump()}}});
  create_unique(store, [&] { return hidden_name(kind_of(job), "list"); }, BytesPayload(text));
}

Receipts load_receipts(Store& store, const Index& index, const std::string& job,
                       SampleRange within) {
  Receipts receipts;
  std::unordered_map<std::string, Time> written;
  for (const ObjectInfo& file : store.list(cat(kHiddenFolder, '/'))) {
    written[file.key] = file.modified;
    if (basename_of(file.key).starts_with(kind_of(job) + '.')) receipts.files.push_back(file.key);
  }
  std::vector<std::optional<PartReceipt>> all(receipts.files.size());
  parallel_for(all.size(), store.local_path({}) ? 1 : kReadingThreads,
               [&](std::size_t i) { all[i] = read_receipt(store, receipts.files[i]); });
  // The shards of an earlier receipt may have been committed and then retired.
  std::uint64_t last_removal = 0;
  for (const LogEntry& commit : index.state.log) {
    if (commit.operation == kRemoveColumns) last_removal = commit.revision;
  }
  std::erase_if(all, [&](const std::optional<PartReceipt>& receipt) {
    return !receipt || receipt->revision < last_removal || receipt->end() > within.end ||
           !keeps_numbers(index, receipt->lineage) ||
           !has_its_shards(*receipt, index.state, written);
  });
  std::ranges::sort(all, [](const auto& a, const auto& b) {
    return std::pair(a->first, b->end()) < std::pair(b->first, a->end());
  });
  for (std::optional<PartReceipt>& receipt : all) {
    if (receipt->first < within.begin) continue;
    within.begin = receipt->end();
    receipts.usable.push_back(std::move(*receipt));
  }
  return receipts;
}

}  // namespace mdsio
