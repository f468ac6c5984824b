#include <algorithm>

#include <mdsio/tags.h>

#include "base/text.h"
#include "index/index_json.h"
#include "index/names.h"
#include "maintain/restorer.h"
#include "store/access.h"

namespace mdsio {
namespace {

// Whether the dataset has this tag already. An unnamed revision is the one that the tag has, if
// only commits without effect on it have come since, so that a script can run twice.
bool has_tag(const Store& store, const Index& index, const std::string& name,
             const TaggedRevision& wanted) {
  const auto found = index.state.tags.find(name);
  if (found == index.state.tags.end()) return false;
  const TaggedRevision& tag = found->second;
  const auto has_effect = [&](const LogEntry& commit) {
    return commit.revision > tag.revision && commit.revision <= wanted.revision &&
           commit.operation != "tag" && commit.operation != "gc";
  };
  if (tag.lineage == wanted.lineage && tag.samples == wanted.samples &&
      tag.revision <= wanted.revision && std::ranges::none_of(index.state.log, has_effect)) {
    return true;
  }
  throw AlreadyExists(cat(store.url(), ": ", quote(name), " is the tag of revision ", tag.revision,
                          ". Choose another name, or remove that tag first"));
}

}  // namespace

TaggedRevision add_tag(const Location& dataset, const std::string& name,
                       const RevisionOptions& options) {
  check_name("tag", name);
  const auto store = dataset.open(options.storage);
  IndexSnapshot snapshot = load_existing(*store);
  check_index_writable(*store, snapshot.index);
  Restorer restorer(store, snapshot.index, {options.revision, options.tag});
  const IndexState& state = restorer.index().state;
  TaggedRevision tag{state.revision, now(), state.lineage, restorer.samples()};
  store->check_writable(false);
  if (!has_tag(*store, snapshot.index, name, tag)) restorer.trim();
  commit(*store, snapshot, "tag", [&](IndexEdit& edit) {
    if (!edit.existed) throw Conflict(cat(store->url(), ": the index was removed meanwhile"));
    if (has_tag(*store, edit.index, name, tag)) return false;
    restorer.check(edit.index);
    const std::string text = serialize_index(restorer.index());
    tag.file =
        create_unique(*store, [&] { return tagged_index_name(tag.revision); }, BytesPayload(text));
    edit.index.state.tags[name] = tag;
    return true;
  });
  const auto stored = snapshot.index.state.tags.find(name);
  return stored != snapshot.index.state.tags.end() ? stored->second : tag;
}

void remove_tag(const Location& dataset, const std::string& name, const StorageOptions& storage) {
  const auto store = dataset.open(storage);
  IndexSnapshot snapshot = load_existing(*store);
  store->check_writable(false);
  NeededFiles needed(*store, /*is_lenient=*/true);
  commit(*store, snapshot, "remove-tag", [&](IndexEdit& edit) {
    version_of(*store, edit.index, {.tag = name});
    const TaggedRevision tag = edit.index.state.tags.extract(name).mapped();
    FileNames held = needed.of(tag);
    held.erase(tag.file);
    retire_unneeded(edit, held, needed.with_tags(edit.index));
    // Readers of the tag can go on for the grace period.
    edit.index.state.retired.push_back({.file = tag.file, .time = now(), .lineage = tag.lineage});
    return true;
  });
}

}  // namespace mdsio
