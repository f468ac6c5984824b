#include "ingest/ingested_inputs.h"

#include <algorithm>

#include "base/text.h"
#include "format/hash.h"
#include "index/index_json.h"
#include "index/names.h"
#include "index/state_json.h"

namespace mdsio::records {
namespace {

// Every reader parses these, at about 150 bytes each.
constexpr std::size_t kMaxRecordsInIndex = 200;

std::uint64_t key_of(const InputRecord& record) {
  return checksum(cat(record.head, ' ', record.rows, ' ', record.content));
}

// Of records that differ only in their stamps, keeps the last.
void drop_repeats(std::vector<InputRecord>& records) {
  std::unordered_set<std::string> seen;
  std::vector<InputRecord> kept;
  for (auto record = records.rbegin(); record != records.rend(); ++record) {
    if (seen.insert(cat(key_of(*record), ' ', record->source, ' ', record->job)).second) {
      kept.push_back(std::move(*record));
    }
  }
  records.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
}

}  // namespace

void IngestedInputs::add(const InputRecord& record) {
  contents_.emplace(record.head, record.rows, record.content);
  if (!record.stamp.empty()) stamps_[record.stamp] = record.rows;
  if (!record.source.empty()) latest_[record.source] = record;
}

std::optional<std::uint64_t> IngestedInputs::rows_of_stamp(const std::string& stamp) const {
  const auto found = stamps_.find(stamp);
  return found == stamps_.end() ? std::nullopt : std::optional(found->second);
}

std::uint64_t IngestedInputs::next_count(const std::string& head, std::uint64_t rows) const {
  const auto next = contents_.lower_bound({head, rows + 1, {}});
  return next != contents_.end() && std::get<0>(*next) == head ? std::get<1>(*next) : 0;
}

bool IngestedInputs::has(const InputRecord& record) const {
  return contents_.contains({record.head, record.rows, record.content});
}

const InputRecord* IngestedInputs::latest(const std::string& source) const {
  const auto found = latest_.find(source);
  return found == latest_.end() ? nullptr : &found->second;
}

std::vector<InputRecord> LedgerKeeper::read_list(const InputList& list) {
  const auto text = store_.get(list.file, kMaxIndexBytes);
  if (!text) {
    if (std::ranges::count(load_snapshot(store_).index.state.input_lists, list) == 0) {
      throw Conflict(cat(store_.url(list.file), ": another writer has replaced this file"));
    }
    throw NotFound(
        cat(store_.url(list.file),
            ": this file is missing. It says which inputs the dataset has, so restore it"));
  }
  try {
    std::vector<InputRecord> records = parse_input_list(text->data.view());
    auto& keys = lists_[list.file];
    for (const InputRecord& record : records) keys.insert(key_of(record));
    return records;
  } catch (const CorruptData& error) {
    throw CorruptData(
        cat(store_.url(list.file), ": the list of inputs is damaged: ", error.what()));
  }
}

void LedgerKeeper::load(const IndexState& state,
                        const std::function<void(const InputRecord&)>& on_record) {
  const auto found = [&](const InputRecord& record) {
    steps_[key_of(record)] = 0;
    on_record(record);
  };
  for (const InputList& list : state.input_lists) std::ranges::for_each(read_list(list), found);
  std::ranges::for_each(state.inputs, found);
}

// A rival that reads the same input writes the very same records. So ours are only those of earlier
// steps: one of this step or a later one, tried in a commit that lost its race, is the rival's.
void LedgerKeeper::notice(const IndexState& state, std::uint64_t step) {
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

bool LedgerKeeper::holds(const IndexState& state, const InputRecord& record) const {
  const std::uint64_t key = key_of(record);
  return std::ranges::any_of(lists_, [&](const auto& list) { return list.second.contains(key); }) ||
         std::any_of(state.inputs.rbegin(), state.inputs.rend(), [&](const InputRecord& other) {
           return other.content == record.content && key_of(other) == key;
         });
}

void LedgerKeeper::record(IndexEdit& edit, std::uint64_t step, std::span<const Advance> advances) {
  IndexState& state = edit.index.state;
  notice(state, step);
  for (const auto& [record, base, replaces_base] : advances) {
    if (exclusive_ && contested_.contains(record.head)) {
      throw Conflict(cat(store_.url(),
                         ": another writer is taking the same input, or one that "
                         "begins with the same row"));
    }
    if (exclusive_ && base && !holds(state, *base)) {
      throw Conflict(cat(store_.url(), ": the dataset was replaced while an input was taken"));
    }
    if (replaces_base) std::erase(state.inputs, *base);
    state.inputs.push_back(record);
    steps_.emplace(key_of(record), step);
  }
  drop_repeats(state.inputs);
  if (state.inputs.size() > kMaxRecordsInIndex) move_to_list(edit);
}

// Each list is more than twice the size of the next, so there are few, and a record is written
// again only a few times. Like a rejects file, it needs no check against gc.
void LedgerKeeper::move_to_list(IndexEdit& edit) {
  IndexState& state = edit.index.state;
  std::vector<InputRecord> records = std::exchange(state.inputs, {});
  // The newest may mark progress, which the next commit replaces.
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
  const std::string text = serialize_input_list(records);
  InputList list{.records = records.size()};
  do {
    list.file = input_list_name();
  } while (!store_.create(list.file, BytesPayload(text)));
  auto& keys = lists_[list.file];
  for (const InputRecord& record : records) keys.insert(key_of(record));
  state.input_lists.push_back(std::move(list));
}

}  // namespace mdsio::records
