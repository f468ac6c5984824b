#include "maintain/restorer.h"

#include "base/text.h"
#include "index/column_groups.h"
#include "index/columns.h"
#include "index/names.h"
#include "index/view_files.h"
#include "maintain/rewriter.h"
#include "store/access.h"

namespace mdsio {

Restorer::Restorer(std::shared_ptr<Store> store, const Index& current, const RevisionName& name)
    : store_(std::move(store)),
      name_(name),
      gc_revision_(current.state.gc_revision),
      is_exact_(!name.number || name.number == current.state.revision),
      past_(load_revision(*store_, current, name)) {
  index().state.tags.clear();
  index().state.retired.clear();
  index().state.history.clear();
}

void Restorer::trim() {
  if (is_exact_) return;
  std::vector<ShardEntry>& shards = index().shards;
  if (const std::uint64_t surplus = index().samples() - samples(); surplus > 0) {
    const ShardEntry tail = shards.back();
    shards.pop_back();
    const Replacement shorter{.begin = shards.size(),
                              .config = tail.config,
                              .dropped = {{tail.samples - surplus, tail.samples}}};
    for (ShardEntry& shard : rewrite_shards(store_, {&tail, 1}, shorter)) {
      new_files_.push_back(shards.emplace_back(std::move(shard)).file().basename);
    }
  }
  for (auto& [name, view] : index().state.views) {
    const ViewTable table = load_view(*store_, view, shards);
    ViewBuilder builder(table.files);
    for (const ViewEntry& entry : table.entries) builder.add(entry);
    builder.finish(*store_, view);
    new_files_.push_back(view.file);
  }
  for (ColumnGroup& group : index().state.groups) {
    const std::uint64_t covered = group.covered;
    store_group(*store_, group, load_group(*store_, group));
    group.covered = covered;
    new_files_.push_back(group.file);
  }
  if (!has_evolved(index())) return;
  mark_evolved(index(), false);
  mark_if_evolved(*store_, index());
}

// gc forgets a retired file in a commit before it removes it. So one that `current` still lists is
// safe, provided that our commit is the next.
FileNames Restorer::check(const Index& current) {
  check_not_collected(*store_, current, gc_revision_, new_files_);
  FileNames safe = needed_.with_tags(current), retired;
  safe.insert(new_files_.begin(), new_files_.end());
  for (const RetiredFile& file : current.state.retired) retired.insert(file.file);
  const auto gone = [&](const std::string& file, std::string_view why) {
    return NotFound(cat(store_->url(file), ": ", name_.describe(), " needs this file, but ", why));
  };
  FileNames files = needed_.of_revision(index());
  std::vector<std::string> unsure;
  for (const std::string& file : files) {
    if (safe.contains(file)) continue;
    if (!folder_of(file).empty() && folder_of(file) != kHiddenFolder) {
      throw gone(file, "it belongs to a merged part that has changed since");
    }
    if (!retired.contains(file)) throw gone(file, "gc has removed it");
    unsure.push_back(file);
  }
  const auto found = stat_all(*store_, unsure);
  for (std::size_t i = 0; i < unsure.size(); ++i) {
    if (!found[i]) throw gone(unsure[i], "it is missing");
  }
  return files;
}

void check_name(std::string_view kind, const std::string& name) {
  constexpr std::size_t kLongest = 200;
  if (name.size() > kLongest || printable(name) != name || name.starts_with('-') ||
      is_revision_number(name)) {
    throw InvalidArgument(
        cat(quote(name), " cannot name a ", kind, ". A name is printable text of ",
            "at most 200 bytes, is no whole number, and does not begin with \"-\""));
  }
}

}  // namespace mdsio
