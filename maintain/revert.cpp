#include <algorithm>

#include <mdsio/tags.h>
#include <mdsio/warning.h>

#include "base/text.h"
#include "index/columns.h"
#include "index/input_lists.h"
#include "index/report.h"
#include "maintain/restorer.h"

namespace mdsio {
namespace {

// The commits `first` to `last`, which can only be undone together.
struct Span {
  std::uint64_t first = 0, last = 0;
};

std::vector<InputRecord> load_listed_inputs(Store& store, const IndexState& state) {
  std::vector<InputRecord> all;
  for (const InputList& list : state.input_lists) {
    auto records = load_input_list(store, list);
    if (!records) throw NotFound(cat(store.url(list.file), ": this list of inputs is missing"));
    std::ranges::move(*records, std::back_inserter(all));
  }
  return all;
}

// Throws unless the jobs and the records of inputs are known as they were at the state's revision.
void check_restorable(const Store& store, const IndexState& state,
                      const std::vector<InputRecord>& listed) {
  if (state.revision < state.undo_from) {
    throw InvalidArgument(
        cat(store.url(), ": release 0.1.0 wrote to the dataset after revision ", state.revision,
            ", and did not note which inputs and jobs were new. `mds delete` removes the later "
            "samples, and `mds append --force` takes an input again"));
  }
  std::vector<Span> spans;
  spans.reserve(state.undo.size());
  for (const Undo& undo : state.undo) spans.push_back({undo.first, undo.last});
  for (const auto* records : {&listed, &state.inputs}) {
    for (const InputRecord& input : *records)
      spans.push_back({input.first_revision, input.revision});
  }
  std::erase_if(spans, [](const Span& span) { return span.first >= span.last; });
  std::ranges::sort(spans, std::greater(), &Span::last);
  std::uint64_t before = state.revision;
  for (const Span& span : spans) {
    if (span.first <= before && before < span.last) before = span.first - 1;
  }
  if (before == state.revision) return;
  throw InvalidArgument(cat(store.url(), ": revision ", state.revision,
                            " is in the middle of a write, which can only be undone as a whole. ",
                            before == 0 ? "It was the dataset's first"
                                        : cat("The revision before that write is ", before)));
}

void drop_later_inputs(Store& store, Restorer& restorer, std::vector<InputRecord> listed) {
  IndexState& state = restorer.index().state;
  const auto is_later = [&](const InputRecord& input) { return input.revision > state.revision; };
  std::erase_if(state.inputs, is_later);
  if (std::erase_if(listed, is_later) == 0) return;
  // Where there are lists, the newest record is in the index.
  if (state.inputs.empty() && !listed.empty()) {
    state.inputs.push_back(std::move(listed.back()));
    listed.pop_back();
  }
  state.input_lists.clear();
  if (listed.empty()) return;
  restorer.add_new_file(state.input_lists.emplace_back(store_input_list(store, listed)).file);
}

// A rejects file may have been joined with others or purged since, so the current ones are kept
// unless the revision's own are all still there.
std::vector<RejectsFile> rejects_at(Store& store, const IndexState& past,
                                    const IndexState& current) {
  const auto up_to_then = [&](std::vector<RejectsFile> files) {
    std::erase_if(files, [&](const RejectsFile& file) { return file.revision > past.revision; });
    return files;
  };
  const auto is_there = [&](const RejectsFile& rejects) {
    return std::ranges::count(current.report.rejects, rejects) != 0 ||
           (std::ranges::count(current.retired, rejects.file, &RetiredFile::file) != 0 &&
            store.stat(rejects.file));
  };
  const std::vector<RejectsFile> own = up_to_then(past.report.rejects);
  return std::ranges::all_of(own, is_there) ? own : up_to_then(current.report.rejects);
}

void restore(Store& store, const Index& past, Index& index) {
  const IndexState& from = past.state;
  IndexState& state = index.state;
  index.shards = past.shards;
  mark_evolved(index, has_evolved(past));
  state.report = {from.report.accepted, from.report.rejected, from.report.counters,
                  rejects_at(store, from, state)};
  state.jobs = from.jobs;
  state.inputs = from.inputs;
  state.input_lists = from.input_lists;
  state.views = from.views;
  state.groups = from.groups;
  state.inferred = from.inferred;
  state.nullable_text = from.nullable_text;
  const Columns columns = dataset_columns(past);
  for (auto* names : {&state.inferred, &state.nullable_text}) {
    std::erase_if(*names, [&](const std::string& name) { return !columns.contains(name); });
  }
}

RevertResult compare(const Index& current, const IndexState& past, std::uint64_t samples) {
  RevertResult result{past.revision, current.state.revision, current.samples(), samples};
  for (const auto& [name, view] : current.state.views) {
    if (!past.views.contains(name)) result.removed_views.push_back(name);
  }
  for (const ColumnGroup& group : current.state.groups) {
    if (std::ranges::count(past.groups, group.id, &ColumnGroup::id) != 0) continue;
    for (const auto& column : group.columns) result.removed_columns.push_back(column.first);
  }
  return result;
}

void warn_of_deletes(const Store& store, const IndexState& state, std::uint64_t revision) {
  std::string deletes;
  for (const LogEntry& commit : state.log) {
    if (commit.revision <= revision || commit.operation != "delete") continue;
    deletes += cat(deletes.empty() ? "" : ", ", commit.revision);
  }
  if (deletes.empty()) return;
  warn(cat(printable(store.url()), ": going back to revision ", revision, " undoes `mds delete` (",
           "revision ", deletes, "). Delete those samples again if they must stay erased"));
}

}  // namespace

RevertResult revert(const Location& dataset, const RevisionOptions& to, bool dry_run) {
  const RevisionName name{to.revision, to.tag};
  if (name.empty()) throw InvalidArgument("say which revision or tag to go back to");
  const auto store = dataset.open(to.storage);
  IndexSnapshot snapshot = load_existing(*store);
  check_index_writable(*store, snapshot.index);
  Restorer restorer(store, snapshot.index, name);
  const Index& past = restorer.index();
  RevertResult result = compare(snapshot.index, past.state, restorer.samples());
  if (to.tag.empty() && result.restored == result.revision) return result;
  std::vector<InputRecord> listed = load_listed_inputs(*store, past.state);
  check_restorable(*store, past.state, listed);
  warn_of_deletes(*store, snapshot.index.state, past.state.revision);
  if (dry_run) return result;

  store->check_writable(false);
  restorer.trim();
  drop_later_inputs(*store, restorer, std::move(listed));
  commit(*store, snapshot, "revert", [&](IndexEdit& edit) {
    if (!edit.existed) throw Conflict(cat(store->url(), ": the index was removed meanwhile"));
    result = compare(edit.index, past.state, restorer.samples());
    IndexState& state = edit.index.state;
    FileNames after = restorer.check(edit.index);
    FileNames before = restorer.needed().of_revision(edit.index);
    for (std::string& file : side_files(state)) before.insert(std::move(file));
    restore(*store, past, edit.index);
    for (std::string& file : side_files(state)) after.insert(std::move(file));
    std::erase_if(state.retired, [&](const RetiredFile& old) { return after.contains(old.file); });
    retire_unneeded(edit, before, after);
    edit.new_lineage = true;
    result.revision = state.revision;
    return true;
  });
  return result;
}

}  // namespace mdsio
