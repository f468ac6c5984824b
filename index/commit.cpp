#include "index/commit.h"

#include <algorithm>
#include <random>

#include <mdsio/warning.h>

#include "base/random.h"
#include "base/slow_wait.h"
#include "base/text.h"
#include "base/wait.h"
#include "index/column_groups.h"
#include "index/columns.h"
#include "index/history.h"
#include "index/index_json.h"
#include "index/names.h"
#include "index/undo.h"
#include "store/access.h"

namespace mdsio {
namespace {

// Low, because the backends already retry transient errors.
constexpr int kWriteAttempts = 3;
constexpr int kRereadAttempts = 3;
// Lost races are retried for much longer. This only guards against a store that refuses every
// write.
constexpr int kRefusalsWithoutChange = 10;

void back_off(int attempt) {
  const unsigned longest = 2U << std::min(attempt, 8);
  sleep_interruptibly(std::chrono::milliseconds(std::random_device()() % longest));
}

IndexEdit start_edit(const IndexSnapshot& base, const std::string& id) {
  IndexEdit edit{.index = base.index, .existed = base.exists(), .commit_id = id};
  // Log revision 0, the dataset as another tool left it, so that it can still be opened.
  if (base.exists() && base.index.state.revision == 0) {
    log_commit(edit.index, "", "adopt");
    edit.index.state.adopted = now();
  }
  ++edit.index.state.revision;
  return edit;
}

// Saves the old index, for readers and checkpoints that still use it.
void retire_index(Store& store, const Index& old, IndexEdit& edit) {
  const std::string name = retired_index_name(old.state.revision);
  const std::string text = serialize_index(old);
  store.create(name, BytesPayload(text));
  edit.index.state.retired.push_back({.file = name, .time = now(), .lineage = old.state.lineage});
}

// Every reader parses the log, so it holds only a few names, and only the end of a long one.
void name_inputs(LogEntry& entry, const std::vector<std::string>& inputs) {
  constexpr std::size_t kNames = 3, kBytes = 120;
  entry.input_count = inputs.size();
  for (std::size_t i = 0; i < std::min(inputs.size(), kNames); ++i) {
    const std::string& name = inputs[i];
    entry.inputs.push_back(
        name.size() <= kBytes ? name : "…" + printable(name.substr(name.size() - kBytes)));
  }
}

std::string finish_edit(Store& store, const IndexSnapshot& base, IndexEdit& edit,
                        std::string_view operation) {
  check_added_names(store, edit.index);
  edit.retires_index = base.exists() && (edit.retires_index || edit.new_lineage);
  if (edit.retires_index) retire_index(store, base.index, edit);
  if (edit.new_lineage) {
    edit.index.state.undo.clear();
  } else if (base.exists()) {
    record_undo(base.index.state, edit.index.state);
  }
  if (!base.exists() || edit.new_lineage) edit.index.state.lineage = new_lineage();
  log_commit(edit.index, edit.commit_id, operation);
  name_inputs(edit.index.state.log.back(), edit.inputs);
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
    if (edit.retires_index) store.remove(edit.index.state.retired.back().file);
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
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      if (attempt == kRereadAttempts) throw_unknown(store, id, error.what());
      back_off(attempt);
    }
  }
  throw_unknown(store, id, cat("the log no longer reaches back to revision ", revision));
}

// Whether `error` is a verdict on the change, rather than a failure to reach one.
bool is_refusal(const Error& error) {
  return dynamic_cast<const Conflict*>(&error) != nullptr ||
         dynamic_cast<const AlreadyExists*>(&error) != nullptr ||
         dynamic_cast<const InvalidArgument*>(&error) != nullptr;
}

void check_patience(const Store& store, SlowWait& wait) {
  const auto subject = [&] {
    return cat(store.url(), ": other writers have committed first for ", wait.elapsed().count(),
               " s");
  };
  if (wait.elapsed() > kLongestWait) {
    throw StoreError(cat(subject(), ". Commit less often, or write parts and merge them"));
  }
  if (wait.is_notice_due()) warn(cat(subject(), ". Trying again"));
}

}  // namespace

void IndexEdit::retire(const std::string& file, std::uint64_t tail_bytes) {
  index.state.retired.push_back({.file = file, .time = now(), .tail_bytes = tail_bytes});
}

// 1. Apply the change to the index as last read.
// 2. Write the result, on condition that the stored index has not changed.
// 3. Unless the write clearly succeeded, read the index again. After a lost reply, a retry can be
//    refused because of our own write, so we are done if the log has our commit id.
// 4. Otherwise start again from what was read. All attempts share the id. An attempt that is still
//    in flight can only succeed in place of the next one, and step 3 then detects that.
bool commit(Store& store, IndexSnapshot& snapshot, std::string_view operation, const Change& change,
            const std::function<void()>& on_refused) {
  const std::string id = random_token(16);
  int errors = 0;
  int refusals = 0;
  bool may_still_land = false;  // An attempt whose condition holds as yet.
  SlowWait wait(std::chrono::seconds(30));
  for (int attempt = 0;; ++attempt) {
    IndexEdit edit = start_edit(snapshot, id);
    std::string text;
    try {
      check_index_writable(store, snapshot.index);
      if (!change(edit)) {
        // The caller may rely on a commit whose writer died before syncing it, so sync it now.
        if (snapshot.exists()) store.sync(kIndexName);
        return false;
      }
      text = finish_edit(store, snapshot, edit, operation);
    } catch (const Error& error) {
      if (!is_refusal(error)) throw;
      if (may_still_land) throw_unknown(store, id, error.what());
      if (on_refused) on_refused();
      throw;
    }
    const auto tried = snapshot.version;
    std::exception_ptr error;
    try {
      auto version = tried ? store.replace(kIndexName, text, *tried)
                           : store.create(kIndexName, BytesPayload(text));
      if (version) {
        snapshot = {std::move(edit.index), std::move(version)};
        return true;
      }
    } catch (const Interrupted&) {
      throw;
    } catch (const AccessDenied&) {
      error = std::current_exception();
      errors = kWriteAttempts;
    } catch (const StoreError&) {
      error = std::current_exception();
      ++errors;
    } catch (const Error&) {
      error = std::current_exception();
      errors = kWriteAttempts;
    }
    back_off(attempt);
    if (was_published(store, snapshot, id, edit.index.state.revision)) return true;
    may_still_land = snapshot.version == tried;
    if (!may_still_land) remove_retired_index(store, edit);
    if (errors >= kWriteAttempts) std::rethrow_exception(error);
    if (!may_still_land) check_patience(store, wait);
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
  const bool has_new_cutoff = index.state.gc_revision != gc_revision;
  // On a full disk, gc removes files before it can commit its cut-off.
  if (!has_new_cutoff && !store.local_path({})) return;
  const auto cutoff = std::chrono::floor<std::chrono::seconds>(index.state.gc_cutoff);
  const auto infos = stat_all(store, files);
  for (std::size_t i = 0; i < files.size(); ++i) {
    const auto& info = infos[i];
    if (!info ||
        (has_new_cutoff && std::chrono::floor<std::chrono::seconds>(info->modified) <= cutoff)) {
      throw Conflict(cat(store.url(files[i]),
                         ": a gc or an overwrite may have removed this file before its commit. "
                         "Write its samples again, and give gc a longer grace period"));
    }
  }
}

void check_columns(const Store& store, const Index& index, const Schema& schema) {
  if (index.shards.empty()) return;
  if (have_same_columns(index.shards.back().config->schema, schema)) return;
  const Schema existing(dataset_columns(index));
  if (have_same_columns(existing, schema)) return;
  throw InvalidArgument(cat(store.url(), ": the columns differ from the dataset's (",
                            existing.describe(), "): ", existing.describe_difference(schema),
                            ". `mds append --evolve` and MDSWriter(evolve=True) may change them"));
}

}  // namespace mdsio
