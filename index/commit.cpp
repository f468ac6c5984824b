#include "index/commit.h"

#include <algorithm>
#include <random>

#include "base/random.h"
#include "base/text.h"
#include "base/wait.h"
#include "index/index_json.h"
#include "index/names.h"
#include "store/access.h"

namespace mdsio {
namespace {

constexpr std::size_t kLogLength = 1000;
// Low, because the backends already retry transient errors.
constexpr int kWriteAttempts = 3;
constexpr int kRereadAttempts = 3;
// Lost races are retried without limit. This only guards against a store that refuses every write.
constexpr int kRefusalsWithoutChange = 10;

void back_off(int attempt) {
  const unsigned longest = 2U << std::min(attempt, 8);
  sleep_interruptibly(std::chrono::milliseconds(std::random_device()() % longest));
}

void log_state(Index& index, std::string id, std::string_view operation) {
  IndexState& state = index.state;
  state.log.push_back({.id = std::move(id),
                       .revision = state.revision,
                       .time = now(),
                       .operation = std::string(operation),
                       .samples = index.samples(),
                       .lineage = state.lineage});
  if (state.log.size() > kLogLength) {
    state.log.erase(state.log.begin(), state.log.end() - kLogLength);
  }
}

IndexEdit start_edit(const IndexSnapshot& base, const std::string& id) {
  IndexEdit edit{.index = base.index, .existed = base.exists(), .commit_id = id};
  // Log revision 0, the dataset as another tool left it, so that it can still be opened.
  if (base.exists() && base.index.state.revision == 0) log_state(edit.index, "", "adopt");
  ++edit.index.state.revision;
  return edit;
}

// Saves the index that a new lineage replaces, for readers and checkpoints that still use it.
void retire_index(Store& store, const Index& old, IndexEdit& edit) {
  const std::string name = retired_index_name(old.state.revision);
  const std::string text = serialize_index(old);
  store.create(name, BytesPayload(text));
  edit.index.state.retired.push_back({.file = name, .time = now(), .lineage = old.state.lineage});
}

std::string finish_edit(Store& store, const IndexSnapshot& base, IndexEdit& edit,
                        std::string_view operation) {
  if (base.exists() && edit.new_lineage) retire_index(store, base.index, edit);
  if (!base.exists() || edit.new_lineage) edit.index.state.lineage = new_lineage();
  log_state(edit.index, edit.commit_id, operation);
  std::string text = serialize_index(edit.index);
  if (text.size() > kMaxIndexBytes) {
    throw InvalidArgument(
        cat(store.url(kIndexName), ": the index would pass the limit of 4 GiB. Use larger shards"));
  }
  return text;
}

// Removes what retire_index() saved, once the edit can no longer be published.
void remove_retired_index(Store& store, const IndexEdit& edit) {
  try {
    if (edit.existed && edit.new_lineage) store.remove(edit.index.state.retired.back().file);
  } catch (const StoreError&) {
    // Ignored: gc removes the file later.
  }
}

[[noreturn]] void throw_unknown(const Store& store, const std::string& id, std::string_view why) {
  throw UnknownOutcome(cat(store.url(), ": it is unknown whether commit ", id, " was published: ",
                           why, ". Look for it with `mds log` before you write the samples again"));
}

std::string last_commit(const Index& index) {
  return index.state.log.empty() ? "" : index.state.log.back().id;
}

// Reloads `snapshot`, and returns whether commit `id` was published as `revision`.
bool was_published(Store& store, IndexSnapshot& snapshot, const std::string& id,
                   std::uint64_t revision) {
  const auto before = snapshot.version;
  const std::string base_id = last_commit(snapshot.index);
  for (int attempt = 1;; ++attempt) {
    try {
      // On some FUSE mounts a file is missing for a moment while another writer replaces it.
      snapshot = before ? load_existing(store) : load_snapshot(store);
      const auto& log = snapshot.index.state.log;
      const auto entry = std::ranges::find(log, revision, &LogEntry::revision);
      if (entry != log.end() && entry->id == id) {
        store.sync(kIndexName);
        return true;
      }
      const bool unmoved = !base_id.empty() && last_commit(snapshot.index) == base_id;
      const bool made_by_another_tool = !before && log.empty();
      if (entry != log.end() || snapshot.version == before || unmoved || made_by_another_tool) {
        return false;
      }
      break;
    } catch (const StoreError& error) {
      if (attempt == kRereadAttempts) throw_unknown(store, id, error.what());
      back_off(attempt);
    }
  }
  throw_unknown(store, id, cat("the log no longer reaches back to revision ", revision));
}

}  // namespace

void IndexEdit::retire(const std::string& file) {
  index.state.retired.push_back({.file = file, .time = now()});
}

// 1. Apply the change to the index as last read.
// 2. Write the result, on condition that the stored index has not changed.
// 3. Unless the write clearly succeeded, read the index again. After a lost reply, a retry can be
//    refused because of our own write, so we are done if the log has our commit id.
// 4. Otherwise start again from what was read. All attempts share the id. An attempt that is still
//    in flight can only succeed in place of the next one, and step 3 then detects that.
bool commit(Store& store, IndexSnapshot& snapshot, std::string_view operation,
            const Change& change) {
  const std::string id = random_token(16);
  int errors = 0;
  int refusals = 0;
  for (int attempt = 0;; ++attempt) {
    check_index_writable(store, snapshot.index);
    IndexEdit edit = start_edit(snapshot, id);
    if (!change(edit)) {
      // The caller may rely on a commit whose writer died before syncing it, so sync it now.
      if (snapshot.exists()) store.sync(kIndexName);
      return false;
    }
    const std::string text = finish_edit(store, snapshot, edit, operation);
    const auto tried = snapshot.version;
    std::exception_ptr error;
    try {
      auto version = tried ? store.replace(kIndexName, text, *tried)
                           : store.create(kIndexName, BytesPayload(text));
      if (version) {
        snapshot = {std::move(edit.index), std::move(version)};
        return true;
      }
    } catch (const AccessDenied&) {
      error = std::current_exception();
      errors = kWriteAttempts;
    } catch (const StoreError&) {
      error = std::current_exception();
      ++errors;
    }
    back_off(attempt);
    if (was_published(store, snapshot, id, edit.index.state.revision)) return true;
    if (snapshot.version != tried) remove_retired_index(store, edit);
    if (errors >= kWriteAttempts) std::rethrow_exception(error);
    refusals = !error && snapshot.version == tried ? refusals + 1 : 0;
    if (refusals == kRefusalsWithoutChange) {
      throw StoreError(
          cat(store.url(kIndexName),
              ": the store keeps refusing the write, though the index has not changed"));
    }
  }
}

void check_index_writable(const Store& store, const Index& index) {
  if (!index.read_only_reason.empty()) {
    throw InvalidArgument(
        cat(store.url(kIndexName), ": the index cannot be changed: ", index.read_only_reason));
  }
}

// Both times come from the store's clock, so writers' clocks do not matter. They are compared in
// whole seconds, because stores give finer times in a listing than for a single object.
void check_not_collected(Store& store, const Index& index, std::uint64_t gc_revision,
                         std::span<const std::string> files) {
  if (index.state.gc_revision == gc_revision) return;
  const auto cutoff = std::chrono::floor<std::chrono::seconds>(index.state.gc_cutoff);
  const auto infos = stat_all(store, files);
  for (std::size_t i = 0; i < files.size(); ++i) {
    const auto& info = infos[i];
    if (!info || std::chrono::floor<std::chrono::seconds>(info->modified) <= cutoff) {
      throw Conflict(cat(store.url(files[i]),
                         ": a gc or an overwrite may have removed this file before its commit. "
                         "Write its samples again, and give gc a longer grace period"));
    }
  }
}

void check_columns(const Store& store, const Index& index, const Schema& schema) {
  if (index.shards.empty()) return;
  const Schema& existing = index.shards.back().config->schema;
  if (existing.to_columns() == schema.to_columns() || existing == schema) return;
  throw InvalidArgument(cat(store.url(), ": the columns differ from the dataset's (",
                            existing.describe(), "): ", existing.describe_difference(schema)));
}

}  // namespace mdsio
