#include "reader/shard/index_watch.h"

#include <unordered_map>

#include "base/text.h"
#include "base/wait.h"
#include "index/index_json.h"
#include "index/names.h"
#include "index/revisions.h"
#include "reader/shard/shard_file.h"

namespace mdsio {

void IndexWatch::confirm(std::uint32_t shard, Sighting seen) {
  using namespace std::chrono_literals;
  const ShardEntry& entry = (*stream_.shards)[shard];
  if (is_unique_shard_name(entry.file().basename)) return;
  // A folder that is moved into place keeps its times, on a disk or behind a web server.
  const bool has_time = seen.modified != Time();
  const bool goes_by_time =
      has_time && !stream_.store->local_path({}) && !stream_.store->url().starts_with("http");
  if (goes_by_time && seen.modified < stream_.index_file.modified) return;

  std::unique_lock lock(mutex_, std::defer_lock);
  while (!lock.try_lock()) sleep_interruptibly(1ms);
  if (goes_by_time && !is_listed_ && seen.modified < trusted_before_) return;
  if (looked_at_ < seen.at) look_at_index();
  if (is_listed_) {
    // Without a hash, an equal entry may still be of another file. It is not if a newer index
    // lists an older file, as after a merge.
    const Time opened = stream_.index_file.modified;
    const bool is_old = has_time && seen.modified < opened && known_.modified > opened;
    if ((*is_listed_)[shard] && (has_hash(entry) || is_old)) return;
    throw Conflict(cat(printable(stream_.store->url()),
                       ": the dataset was removed or written anew ",
                       "while it was being read, and ", quote(entry.file().basename),
                       " is no longer its file. Open the dataset again"));
  }
  if (seen.modified > trusted_before_) {
    trusted_before_ = seen.modified;
    newest_seen_at_ = seen.at;
  } else if (seen.modified == trusted_before_ && looked_at_ > newest_seen_at_ + 2s) {
    trusted_before_ += 1ms;  // The store's times are in whole seconds, and that one is over.
  }
}

void IndexWatch::look_at_index() {
  const auto start = std::chrono::steady_clock::now();
  Store& store = *stream_.store;
  const std::optional<ObjectInfo> info = store.stat(kIndexName);
  if (!info || info->tag != known_.tag || info->modified != known_.modified ||
      info->size != known_.size) {
    const IndexSnapshot now = load_snapshot(store);
    is_listed_.reset();
    if (!now.exists() || !find_version(store, now.index, {stream_.lineage, 0})) {
      std::unordered_map<std::string_view, const ShardEntry*> listed;
      for (const ShardEntry& entry : now.index.shards) listed[entry.file().basename] = &entry;
      is_listed_.emplace();
      for (const ShardEntry& entry : *stream_.shards) {
        const auto found = listed.find(entry.file().basename);
        is_listed_->push_back(found != listed.end() && *found->second == entry);
      }
    }
    known_ = info.value_or(ObjectInfo());
  }
  looked_at_ = start;
}

}  // namespace mdsio
