#include "maintain/verify_derived.h"

#include <unordered_set>

#include "base/executor.h"
#include "base/text.h"
#include "index/column_groups.h"
#include "index/revisions.h"
#include "index/view_files.h"
#include "reader/shard/scan.h"

namespace mdsio {
namespace {

class Checker {
 public:
  Checker(Store& store, const ShardCheck& check, bool reads_bitmaps)
      : store_(store), check_(check), reads_bitmaps_(reads_bitmaps) {}

  std::vector<BadShard> run(const Index& index) {
    for (const ShardEntry& shard : index.shards) seen_.insert(shard.file().basename);
    check_views_and_groups(index, "");
    for (const auto& tag : index.state.tags) {
      const std::string owner = cat(" (of the tag ", quote(tag.first), ')');
      attempt(tag.second.file, owner, [&] {
        const Index tagged = load_tagged(store_, tag.second);
        check_list(tagged.shards, owner);
        check_views_and_groups(tagged, owner);
      });
    }
    return std::move(bad_);
  }

 private:
  void attempt(const std::string& file, const std::string& owner,
               const std::function<void()>& work) {
    if (!seen_.insert(file).second) return;
    try {
      work();
    } catch (const NotFound& error) {
      bad_.push_back({.file = file, .problem = error.what() + owner});
    } catch (const CorruptData& error) {
      bad_.push_back({.file = file, .problem = error.what() + owner});
    }
  }

  void check_list(const std::vector<ShardEntry>& shards, const std::string& owner) {
    std::vector<char> is_new;
    is_new.reserve(shards.size());
    for (const ShardEntry& shard : shards) {
      is_new.push_back(static_cast<char>(seen_.insert(shard.file().basename).second));
    }
    std::vector<ShardOutcome> outcomes(shards.size());
    parallel_for(shards.size(), scan_threads(store_), [&](std::size_t i) {
      if (is_new[i] != 0) outcomes[i] = check_one(store_, shards[i], check_);
    });
    for (BadShard& bad : bad_shards({.shards = shards}, outcomes)) {
      bad.problem += owner;
      bad_.push_back(std::move(bad));
    }
  }

  void check_views_and_groups(const Index& index, const std::string& owner) {
    for (const ColumnGroup& group : index.state.groups) {
      attempt(group.file, owner, [&] { check_list(load_group(store_, group), owner); });
    }
    for (const auto& view : index.state.views) {
      attempt(view.second.file, cat(" (the view ", quote(view.first), ')', owner), [&] {
        const ViewTable table = load_view(store_, view.second, index.shards);
        parallel_for(reads_bitmaps_ ? table.entries.size() : 0, scan_threads(store_),
                     [&](std::size_t i) { load_bitmap(store_, table, i); });
      });
    }
  }

  Store& store_;
  const ShardCheck& check_;
  bool reads_bitmaps_;
  std::unordered_set<std::string> seen_;
  std::vector<BadShard> bad_;
};

}  // namespace

// A file that was replaced and collected meanwhile is no damage.
std::vector<BadShard> check_derived(Store& store, Index index, const ShardCheck& check,
                                    bool reads_bitmaps) {
  for (;;) {
    std::vector<BadShard> bad = Checker(store, check, reads_bitmaps).run(index);
    if (bad.empty()) return bad;
    Index newer = load_existing(store).index;
    if (newer.state.gc_revision == index.state.gc_revision) return bad;
    index = std::move(newer);
  }
}

}  // namespace mdsio
