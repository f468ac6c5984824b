#include "index/parts.h"

#include <algorithm>
#include <unordered_set>

#include "base/executor.h"
#include "base/text.h"
#include "format/hash.h"
#include "index/copy.h"
#include "index/index_json.h"
#include "index/names.h"
#include "index/snapshot.h"
#include "store/access.h"

namespace mdsio {
namespace {

namespace fs = std::filesystem;
constexpr std::size_t kReadThreads = 16;

// Snapshots, trash cans and editors keep copies in hidden folders.
bool is_hidden(std::string_view key) {
  return key.starts_with('.') || key.find("/.") != std::string_view::npos;
}

std::vector<std::string> discover(const std::vector<ObjectInfo>& files, const Index& merged,
                                  FoundParts& found) {
  Folders datasets;
  for (const ObjectInfo& file : files) {
    if (basename_of(file.key) == kIndexName && file.key != kIndexName && !is_hidden(file.key)) {
      datasets.emplace(folder_of(file.key));
    }
  }
  std::unordered_set<std::string_view> named;
  for (const ShardEntry& shard : merged.shards) {
    named.insert({shard.raw.basename, shard.file().basename});
  }
  for (const RetiredFile& retired : merged.state.retired) named.insert(retired.file);
  Folders incomplete;
  for (const ObjectInfo& file : files) {
    if (is_shard_name(file.key) && !folder_of(file.key).empty() && !is_hidden(file.key) &&
        !lies_within(file.key, datasets) && !named.contains(file.key)) {
      incomplete.emplace(folder_of(file.key));
    }
  }
  found.incomplete.assign(incomplete.begin(), incomplete.end());
  std::vector folders(datasets.begin(), datasets.end());
  std::ranges::sort(folders, natural_less);
  return folders;
}

// The path of `part` relative to `root`: "" for the root itself, and nothing if it is outside.
std::optional<std::string> relative_folder(const Store& root, const Store& part) {
  const auto below = [](const fs::path& top, const fs::path& path) -> std::optional<std::string> {
    std::string relative = path.lexically_relative(top);
    if (relative == ".") return "";
    if (relative.ends_with('/')) relative.pop_back();
    return is_safe_key(relative) ? std::optional(relative) : std::nullopt;
  };
  const auto top = root.local_path({});
  const auto path = part.local_path({});
  if (top && path) {
    const auto plain = below(top->lexically_normal(), path->lexically_normal());
    return plain ? plain : below(fs::weakly_canonical(*top), fs::weakly_canonical(*path));
  }
  if (part.url() == root.url()) return "";
  const std::string prefix = root.url().ends_with('/') ? root.url() : root.url() + '/';
  return part.url().starts_with(prefix) ? std::optional(part.url().substr(prefix.size()))
                                        : std::nullopt;
}

// The same source always gets the same folder, and two sources never share one.
std::string folder_for_copy(const Store& source) {
  std::string name(basename_of(source.url()));
  name.erase(0, name.find_first_not_of('.'));
  return cat(name, '-', hash_hex(kDefaultHash, source.url()).substr(0, 8));
}

// Returns the folder of a part that the user named, and the store to read its index from.
std::pair<std::string, std::shared_ptr<Store>> place(const std::shared_ptr<Store>& root,
                                                     const std::string& given,
                                                     const MergeOptions& options) {
  std::string name = given;
  if (basename_of(given) == kIndexName) name = given == kIndexName ? "." : folder_of(given);
  const auto source = Location(name).open(options.storage);
  auto folder = relative_folder(*root, *source);
  name.erase(name.find_last_not_of('/') + 1);
  if (!folder && source->local_path({}) && is_safe_key(name) && !source->stat(kIndexName) &&
      root->stat(cat(name, '/', kIndexName))) {
    folder = fs::path(name).lexically_normal();
  }
  if (folder && (folder->empty() || *folder == ".")) {
    throw InvalidArgument(cat(source->url(), ": the root cannot be a part of itself"));
  }
  if (folder) return {*folder, substore(root, *folder)};
  if (!options.copy) {
    load_existing(*source);
    throw InvalidArgument(cat(source->url(), ": this part is outside ", root->url(),
                              ". Use --copy (copy=True) to bring it below the root"));
  }
  const std::string target = folder_for_copy(*source);
  if (options.dry_run) return {target, source};
  copy_dataset(*source, *substore(root, target));
  return {target, substore(root, target)};
}

void check_stored(Store& store, const ShardEntry& shard) {
  const FileRecord* file = &shard.file();
  auto info = store.stat(file->basename);
  if (!info && shard.zip && store.local_path({})) {  // Mosaic decompresses a folder's shards.
    file = &shard.raw;
    info = store.stat(file->basename);
  }
  if (!info) {
    throw NotFound(cat(store.url(shard.file().basename), ": this shard of a part is missing"));
  }
  if (info->size != file->bytes) {
    throw CorruptData(cat(store.url(file->basename), ": the shard has ", info->size,
                          " bytes, but its index says ", file->bytes));
  }
}

// Returns a Part with an empty `folder` if the part has shards but no index.
Part read_part(Store& store, const std::string& folder, const FoundParts& found) {
  if (!found.sizes.contains(cat(folder, '/', kIndexName)) && !store.stat(kIndexName) &&
      !std::ranges::all_of(store.list("shard."), is_checksums_name, &ObjectInfo::key)) {
    return {};
  }
  Part part{folder, load_existing(store).index};
  for (ShardEntry& shard : part.index.shards) {
    const FileRecord& file = shard.file();
    const auto listed = found.sizes.find(cat(folder, '/', file.basename));
    // The part may have grown since it was listed.
    if (listed == found.sizes.end() || listed->second != file.bytes) {
      check_stored(store, shard);
    }
    shard.raw.basename.insert(0, folder + '/');
    if (shard.zip) shard.zip->basename.insert(0, folder + '/');
  }
  return part;
}

}  // namespace

FoundParts find_parts(const std::shared_ptr<Store>& root, const Index& merged,
                      const MergeOptions& options) {
  FoundParts found;
  std::vector<std::pair<std::string, std::shared_ptr<Store>>> places;
  places.reserve(options.parts.size());
  for (const std::string& given : options.parts) places.push_back(place(root, given, options));
  const auto files = root->list();
  for (const ObjectInfo& file : files) found.sizes[file.key] = file.size;
  if (options.parts.empty()) {
    for (const std::string& folder : discover(files, merged, found)) {
      places.emplace_back(folder, substore(root, folder));
    }
  }

  Folders all;
  for (const auto& entry : places) all.insert(entry.first);
  Folders seen;
  std::erase_if(places, [&](const auto& entry) {
    return lies_within(entry.first, all) || !seen.insert(entry.first).second;
  });

  found.parts.resize(places.size());
  parallel_for(places.size(), root->local_path({}) ? 1 : kReadThreads, [&](std::size_t i) {
    found.parts[i] = read_part(*places[i].second, places[i].first, found);
  });
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (found.parts[i].folder.empty()) found.incomplete.push_back(places[i].first);
  }
  std::erase_if(found.parts, [](const Part& part) { return part.folder.empty(); });
  return found;
}

}  // namespace mdsio
