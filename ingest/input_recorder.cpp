#include "ingest/input_recorder.h"

#include <algorithm>

#include "base/text.h"
#include "format/hash.h"
#include "index/input_lists.h"

namespace mdsio::records {
namespace {

// Every reader parses the records in the index, about 150 bytes each. More go to list files.
constexpr std::size_t kMaxRecordsInIndex = 200;

std::uint64_t key_of(const InputRecord& record) {
  return checksum(cat(record.head, ' ', record.rows, ' ', record.content));
}

// Of records that differ only in their stamps, keeps the last, with the revisions of the first.
void drop_repeats(std::vector<InputRecord>& records) {
  std::unordered_map<std::string, std::size_t> places;
  std::vector<InputRecord> kept;
  for (auto record = records.rbegin(); record != records.rend(); ++record) {
    const auto [place, is_new] =
        places.emplace(cat(key_of(*record), ' ', record->source, ' ', record->job), kept.size());
    if (is_new) {
      kept.push_back(std::move(*record));
    } else {
      kept[place->second].first_revision = record->first_revision;
      kept[place->second].revision = record->revision;
    }
  }
  records.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
}

// Removes the checkpoint `base`, and returns the revision of its first rows if it was there.
std::optional<std::uint64_t> take_out(std::vector<InputRecord>& records, InputRecord base) {
  const auto found = std::ranges::find_if(records, [&](const InputRecord& record) {
    base.first_revision = record.first_revision;
    base.revision = record.revision;
    return record == base;
  });
  if (found == records.end()) return std::nullopt;
  records.erase(found);
  return base.first_revision;
}

}  // namespace

std::vector<InputRecord> InputRecorder::read_list(const InputList& list) {
  auto records = load_input_list(store_, list);
  if (!records) {
    if (std::ranges::count(load_snapshot(store_).index.state.input_lists, list) == 0) {
      throw Conflict(cat(store_.url(list.file), ": another writer has replaced this file"));
    }
    throw NotFound(
        cat(store_.url(list.file),
            ": this file is missing. It says which inputs the dataset has, so restore it"));
  }
  auto& keys = lists_[list.file];
  for (const InputRecord& record : *records) keys.insert(key_of(record));
  return std::move(*records);
}

void InputRecorder::load(const IndexState& state,
                         const std::function<void(const InputRecord&)>& on_record) {
  const auto found = [&](const InputRecord& record) {
    steps_[key_of(record)] = 0;
    on_record(record);
  };
  for (const InputList& list : state.input_lists) std::ranges::for_each(read_list(list), found);
  std::ranges::for_each(state.inputs, found);
}

// Notes the inputs that other writers have recorded. A writer that reads the same input writes
// identical records, so only those of our earlier steps count as ours. Our attempts at this step or
// a later one were not committed, so such a record in the index is another writer's.
void InputRecorder::find_contested(const IndexState& state, std::uint64_t step) {
  const auto check = [&](const InputRecord& record) {
    const auto known = steps_.find(key_of(record));
    if (known == steps_.end() || known->second >= step) contested_.insert(record.head);
  };
  std::erase_if(lists_, [&](const auto& list) {
    return std::ranges::count(state.input_lists, list.first, &InputList::file) == 0;
  });
  for (const InputList& list : state.input_lists) {
    if (!lists_.contains(list.file)) std::ranges::for_each(read_list(list), check);
  }
  std::ranges::for_each(state.inputs, check);
}

bool InputRecorder::holds(const IndexState& state, const InputRecord& record) const {
  const std::uint64_t key = key_of(record);
  return std::ranges::any_of(lists_, [&](const auto& list) { return list.second.contains(key); }) ||
         std::any_of(state.inputs.rbegin(), state.inputs.rend(), [&](const InputRecord& other) {
           return other.content == record.content && key_of(other) == key;
         });
}

void InputRecorder::record(IndexEdit& edit, std::uint64_t step, std::span<const Advance> advances) {
  IndexState& state = edit.index.state;
  find_contested(state, step);
  for (const auto& [record, base, replaces_base] : advances) {
    if (exclusive_ && contested_.contains(record.head)) {
      throw Conflict(cat(store_.url(),
                         ": another writer is taking the same input, or one that "
                         "begins with the same row"));
    }
    if (exclusive_ && base && !holds(state, *base)) {
      throw Conflict(cat(store_.url(), ": the dataset was replaced while an input was taken"));
    }
    const auto begun = replaces_base ? take_out(state.inputs, *base) : std::nullopt;
    InputRecord& added = state.inputs.emplace_back(record);
    added.first_revision = begun.value_or(state.revision);
    added.revision = state.revision;
    steps_.emplace(key_of(record), step);
  }
  drop_repeats(state.inputs);
  if (state.inputs.size() > kMaxRecordsInIndex) move_to_list(edit);
}

// Each list is kept more than twice as large as the next, so there are few lists and a record is
// rewritten only a few times. A list is written during the commit, like a rejects file, so it needs
// no check against gc.
void InputRecorder::move_to_list(IndexEdit& edit) {
  IndexState& state = edit.index.state;
  std::vector<InputRecord> records = std::exchange(state.inputs, {});
  // The newest record stays in the index, because it may be a checkpoint that the next commit
  // replaces.
  state.inputs.push_back(std::move(records.back()));
  records.pop_back();
  while (!state.input_lists.empty() && state.input_lists.back().records <= 2 * records.size()) {
    std::vector<InputRecord> older = read_list(state.input_lists.back());
    std::ranges::move(records, std::back_inserter(older));
    records = std::move(older);
    edit.retire(state.input_lists.back().file);
    state.input_lists.pop_back();
  }
  drop_repeats(records);
  InputList list = store_input_list(store_, records);
  auto& keys = lists_[list.file];
  for (const InputRecord& record : records) keys.insert(key_of(record));
  state.input_lists.push_back(std::move(list));
}

}  // namespace mdsio::records
