#include "index/revisions.h"

#include <algorithm>

#include "base/text.h"
#include "index/history.h"
#include "index/index_json.h"
#include "index/names.h"
#include "index/undo.h"

namespace mdsio {
namespace {

// The files of the retired and tagged indexes of a lineage, oldest first.
std::vector<std::string> saved_indexes(const IndexState& state, const std::string& lineage) {
  std::vector<std::string> files;
  for (const RetiredFile& retired : state.retired) {
    if (!retired.lineage.empty() && retired.lineage == lineage) files.push_back(retired.file);
  }
  for (const auto& [name, tag] : state.tags) {
    if (tag.lineage == lineage) files.push_back(tag.file);
  }
  std::ranges::stable_sort(files, {}, revision_in_name);
  return files;
}

void cut_after(Index& index, std::uint64_t samples) {
  std::size_t count = 0;
  for (std::uint64_t held = 0; held < samples; ++count) held += index.shards[count].samples;
  index.shards.resize(count);
}

const TaggedRevision& find_tag(const Store& store, const Index& index, const std::string& name) {
  const auto found = index.state.tags.find(name);
  if (found != index.state.tags.end()) return found->second;
  std::string known;
  for (const auto& tag : index.state.tags)
    known += cat(known.empty() ? "" : ", ", quote(tag.first));
  throw InvalidArgument(cat(store.url(), ": there is no tag ", quote(name),
                            known.empty() ? "; it has none" : "; the tags are " + known));
}

}  // namespace

std::string RevisionName::describe() const {
  if (!tag.empty()) return "the tag " + quote(tag);
  return number ? cat("revision ", *number) : "the newest revision";
}

std::optional<Index> load_saved_index(Store& store, const std::string& file) {
  const auto text = store.get(file, kMaxIndexBytes);
  return text ? std::optional(parse_index(text->data, store.url(file))) : std::nullopt;
}

Index load_tagged(Store& store, const TaggedRevision& tag) {
  const auto subject = [&] {
    return cat(store.url(tag.file), ": the index of the tag of revision ", tag.revision);
  };
  std::optional<Index> index = load_saved_index(store, tag.file);
  if (!index) throw NotFound(subject() + " is missing");
  // An edit, or a version that we do not know, leaves it without its state.
  if (index->samples() != tag.samples || index->state.revision != tag.revision) {
    throw CorruptData(subject() + " has been changed");
  }
  index->state.lineage = tag.lineage;
  return std::move(*index);
}

DatasetVersion version_of(const Store& store, const Index& current, const RevisionName& name) {
  if (name.tag.empty()) {
    return version_of_revision(store, current, name.number.value_or(current.state.revision));
  }
  if (name.number) throw InvalidArgument("give a revision or a tag, not both");
  const TaggedRevision& tag = find_tag(store, current, name.tag);
  return {tag.lineage, tag.samples};
}

std::optional<PastIndex> find_revision(Store& store, Index current, const RevisionName& name) {
  const DatasetVersion version = version_of(store, current, name);
  if (!name.tag.empty()) {
    return PastIndex{load_tagged(store, current.state.tags.at(name.tag)), version.samples};
  }
  const std::uint64_t revision = name.number.value_or(current.state.revision);
  if (revision == current.state.revision) return PastIndex{std::move(current), version.samples};
  // The first index that was saved afterwards still has the views and groups that were removed.
  std::optional<Index> index;
  for (const std::string& file : saved_indexes(current.state, version.lineage)) {
    if (!index && revision_in_name(file) >= revision) index = load_saved_index(store, file);
  }
  if (!index && version.lineage == current.state.lineage) index = std::move(current);
  if (!index || index->samples() < version.samples) return std::nullopt;
  index->state.lineage = version.lineage;
  cut_after(*index, version.samples);
  rewind(index->state, revision, version.samples);
  return PastIndex{std::move(*index), version.samples};
}

PastIndex load_revision(Store& store, Index current, const RevisionName& name) {
  if (auto past = find_revision(store, std::move(current), name)) return std::move(*past);
  throw NotFound(
      cat(store.url(), ": ", name.describe(), " was replaced, and gc has removed its index"));
}

std::optional<Index> find_version(Store& store, Index current, const DatasetVersion& version,
                                  const std::function<bool(const Index&)>& fits) {
  const auto will_do = [&](const Index& index) {
    return index.samples() >= version.samples && (!fits || fits(index));
  };
  if (version.lineage == current.state.lineage && will_do(current)) return current;
  const std::vector<std::string> files = saved_indexes(current.state, version.lineage);
  for (auto file = files.rbegin(); file != files.rend(); ++file) {
    std::optional<Index> index = load_saved_index(store, *file);
    if (!index || !will_do(*index)) continue;
    index->state.lineage = version.lineage;
    cut_after(*index, version.samples);
    return index;
  }
  return std::nullopt;
}

bool keeps_numbers(const Index& index, const std::string& lineage) {
  const std::vector<LogEntry>& log = index.state.log;
  if (lineage == index.state.lineage) return true;
  for (std::size_t i = log.size(); i-- > 1;) {
    if (log[i - 1].lineage == log[i].lineage) continue;
    if (log[i].operation != "compact") return false;
    if (log[i - 1].lineage == lineage) return true;
  }
  return false;
}

void with_current_index(Store& store, const std::function<void(IndexSnapshot)>& work) {
  for (IndexSnapshot snapshot = load_existing(store);;) {
    const std::optional<Version> version = snapshot.version;
    try {
      return work(std::move(snapshot));
    } catch (const NotFound&) {
      snapshot = load_existing(store);
      if (snapshot.version == version) throw;
    }
  }
}

}  // namespace mdsio
