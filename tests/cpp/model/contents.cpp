#include "tests/cpp/model/contents.h"

#include "base/text.h"
#include "index/checksums_file.h"
#include "index/column_groups.h"
#include "index/revisions.h"
#include "index/view_files.h"
#include "reader/shard/scan.h"

namespace mdsio::test {
namespace {

std::string describe_revision(const Revision& revision) {
  std::string text = describe(revision.ids);
  for (const auto& [job, samples] : revision.jobs) text += cat(' ', job, '=', samples);
  if (revision.viewed) text += " viewed " + describe(*revision.viewed);
  if (revision.doubled) text += " doubled " + describe(*revision.doubled);
  return text;
}

Ids observe_view(Store& store, const Index& index, const Ids& ids) {
  const ViewTable table = load_view(store, index.state.views.at("view"), index.shards);
  Ids judged;
  for (std::size_t shard = 0; shard < table.entries.size(); ++shard) {
    const Bitmap bits = load_bitmap(store, table, shard);
    for (std::uint64_t i = 0; i < bits.size(); ++i) {
      const std::int64_t id = judged.emplace_back(ids.at(judged.size()));
      if (bits[i] != (id % 3 != 0)) throw Violation(cat("the view misjudges ", id));
    }
  }
  return judged;
}

Revision observe_revision(Store& store, const Index& index) {
  Revision revision;
  for (const ShardEntry& shard : index.shards) {
    if (needs_block_checksums(shard) && !load_block_checksums(store, shard)) {
      throw Violation(cat(shard.raw.basename, " has no checksums"));
    }
    scan_shard(store, shard, [&](Bytes sample) {
      revision.ids.push_back(id_of({shard.config->schema, sample, nullptr}));
    });
  }
  for (const auto& [name, job] : index.state.jobs) revision.jobs[name] = job.samples;
  if (!index.state.views.empty()) revision.viewed = observe_view(store, index, revision.ids);
  for (const ColumnGroup& group : index.state.groups) {
    Ids& halves = revision.doubled.emplace();
    for (const ShardEntry& shard : load_group(store, group)) {
      scan_shard(store, shard, [&](Bytes sample) {
        halves.push_back(Sample(shard.config->schema, sample, nullptr).get<std::int64_t>("twice") /
                         2);
      });
    }
    if (halves.size() != group.covered) throw Violation("the group has other samples than it says");
  }
  return revision;
}

}  // namespace

std::string text_of(std::int64_t id) { return cat(id, std::string(id % 23, '.')); }

std::int64_t id_of(const Sample& sample) {
  const auto id = sample.get<std::int64_t>("id");
  if (sample.get<std::string_view>("text") != text_of(id)) {
    throw Violation(cat("sample ", id, " has the wrong text"));
  }
  return id;
}

std::string describe(const Ids& ids) {
  std::string text = "[";
  for (const std::int64_t id : ids) text += cat(' ', id);
  return text + " ]";
}

std::string describe(const Contents& contents) {
  std::string text = cat(contents.exists ? "" : "nothing ", describe_revision(contents));
  for (const auto& [name, tag] : contents.tags)
    text += cat(" {", name, describe_revision(tag), '}');
  return text;
}

Contents observe(const std::filesystem::path& folder) {
  try {
    const auto store = Location(folder).open();
    const IndexSnapshot snapshot = load_snapshot(*store);
    Contents contents{observe_revision(*store, snapshot.index), snapshot.exists()};
    for (const auto& [name, tag] : snapshot.index.state.tags) {
      contents.tags[name] = observe_revision(*store, load_tagged(*store, tag));
    }
    return contents;
  } catch (const Error& error) {
    throw Violation(cat("the dataset cannot be read: ", error.what()));
  }
}

}  // namespace mdsio::test
