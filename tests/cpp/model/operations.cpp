#include "tests/cpp/model/operations.h"

#include <algorithm>

#include <mdsio/columns.h>
#include <mdsio/dataset.h>
#include <mdsio/gc.h>
#include <mdsio/merge.h>
#include <mdsio/rewrite.h>
#include <mdsio/tags.h>
#include <mdsio/views.h>
#include <mdsio/writer.h>

#include "base/text.h"
#include "index/snapshot.h"

namespace mdsio::test {
namespace {

using Seen = Operation::Seen;

// An id tells where its sample was written: to a dataset, or by one of the root's two jobs.
constexpr std::int64_t kIdsPerOrigin = 1'000'000;
constexpr std::uint64_t kSizeLimit = 420;  // About five samples.

std::size_t origin_of(std::int64_t id) { return id / kIdsPerOrigin; }
bool is_of_part(std::int64_t id) { return origin_of(id) == 1 || origin_of(id) == 2; }

void put(Writer& writer, std::int64_t id) { writer.write({{"id", id}, {"text", text_of(id)}}); }

// Shards this small get block checksums only if they have no hash.
WriterOptions writer_options(std::string codec, bool fill, bool hashed) {
  return {.columns = {{"id", "int"}, {"text", "str"}},
          .compression = std::move(codec),
          .hashes = hashed ? std::vector<std::string>{"xxh3_64"} : std::vector<std::string>(),
          .size_limit = kSizeLimit,
          .tail = fill ? Tail::kFill : Tail::kNew,
          .max_workers = 1};
}

void merge_model(State& state) {
  Ids& root = state[0].ids;
  for (std::size_t part = 1; part < state.size(); ++part) {
    if (!state[part].exists) continue;
    const auto is_old = [&](std::int64_t id) { return origin_of(id) == part; };
    const auto at = std::ranges::find_if(root, is_old) - root.begin();
    std::erase_if(root, is_old);
    root.insert(root.begin() + at, state[part].ids.begin(), state[part].ids.end());
  }
  state[0].exists = true;
}

Operation merge(const Contents& root) {
  return {.name = "merge",
          .run =
              [](const Location& root) {
                merge_index(root, {.skip_incomplete = true});
                return Seen();
              },
          .apply = merge_model,
          .makes_durable = true,
          .may_fail = root.viewed || root.doubled};
}

Operation collect(std::size_t dataset) {
  return {.name = "gc",
          .dataset = dataset,
          .run =
              [](const Location& folder) {
                collect_garbage(folder, {.older_than = {}});
                return Seen();
              },
          .collects = true};
}

Operation on_root(std::string name, std::function<void(const Location&)> run,
                  std::function<void(Contents&)> apply, bool may_fail = false) {
  return {.name = std::move(name),
          .run =
              [run = std::move(run)](const Location& root) {
                run(root);
                return Seen();
              },
          .apply = [apply = std::move(apply)](State& state) { apply(state[0]); },
          .makes_durable = true,
          .may_fail = may_fail};
}

void add_doubles(const Location& root) {
  const ColumnJobOptions options{
      .columns = {{"twice", "int"}}, .inputs = {"id"}, .compression = ""};
  add_columns(root, options, [](const Batch& batch, Writer& out) {
    for (const std::int64_t id : batch["id"].values<std::int64_t>()) out.write({{"twice", 2 * id}});
  });
}

Dataset open_dataset(const Location& location, const std::filesystem::path& cache) {
  return Dataset({{.remote = location, .local = cache}}, {.shuffle = true,
                                                          .shuffle_block_size = 12,
                                                          .columns = {"id", "text"},
                                                          .rank = 0,
                                                          .world_size = 1});
}

}  // namespace

OperationSource::OperationSource(std::filesystem::path root, std::filesystem::path cache,
                                 unsigned seed)
    : root_(std::move(root)), cache_(std::move(cache)), random_(seed) {}

// zstd is rare, because setting it up takes longer than all else that a write does.
std::string OperationSource::any_codec() {
  return below(20) == 0 ? "zstd" : below(5) == 0 ? "lz4" : "";
}

Operation OperationSource::any(const State& state, const std::optional<Bookmark>& bookmark) {
  if (below(10) == 0 && !state[0].ids.empty()) return read();
  if (below(8) == 0 && bookmark) return resume(*bookmark);
  return change(state);
}

Operation OperationSource::change(const State& state) {
  if (state[0].exists) {
    const std::vector<LogEntry> log = read_index(root_ / kFolders[0]).state.log;
    revisions_[log.back().id] = state[0];
    if (below(4) == 0) return derive(state);
    if (auto operation = below(7) == 0 ? go_back(state) : std::nullopt) return *operation;
  }
  for (;;) {
    const std::size_t dataset = below(4) != 0 ? 0 : 1 + below(2);
    const bool exists = state[dataset].exists;
    const unsigned choice = below(40);
    if (choice < 12) return write(dataset, false);
    if (choice < 14) return write(0, true);
    if (choice < 20) return run_job(state);
    if (choice < 23 && (state[1].exists || state[2].exists)) return merge(state[0]);
    if (choice >= 23 && choice < 28 && exists) return compact(dataset, state);
    if (choice >= 28 && choice < 34 && !std::ranges::all_of(state[0].ids, is_of_part)) {
      return erase(state);
    }
    if (choice >= 34 && exists) return collect(dataset);
  }
}

void OperationSource::allow_for_unlogged_gc() {
  for (const auto& revision : revisions_) may_be_collected_.insert(revision.first);
}

Operation OperationSource::write(std::size_t dataset, bool overwrite) {
  Ids ids(1 + below(below(3) == 0 ? 12 : 3));
  for (std::int64_t& id : ids) id = static_cast<std::int64_t>(dataset) * kIdsPerOrigin + next_id_++;
  WriterOptions options = writer_options(any_codec(), below(3) != 0, next_id_ % 2 == 0);
  options.mode = overwrite ? Mode::kOverwrite : Mode::kAppend;
  return {.name = cat(overwrite ? "overwrite " : "append ", describe(ids)),
          .dataset = dataset,
          .run =
              [=](const Location& out) {
                Writer writer(out, options);
                for (const std::int64_t id : ids) put(writer, id);
                writer.finish();
                return Seen();
              },
          .apply =
              [=](State& state) {
                Contents& contents = state[dataset];
                if (overwrite) contents = {.tags = contents.tags};
                contents.exists = true;
                contents.ids.insert(contents.ids.end(), ids.begin(), ids.end());
              },
          .makes_durable = true,
          .collects = overwrite};
}

// Runs a job up to `target` samples, from wherever it stands.
Operation OperationSource::run_job(const State& state) {
  const unsigned number = below(2);
  const std::string job = cat("job", number);
  const std::int64_t first_id = (3 + number) * kIdsPerOrigin;
  const auto& jobs = state[0].jobs;
  const std::uint64_t target = (jobs.contains(job) ? jobs.at(job) : 0) + below(9);
  WriterOptions options = writer_options(any_codec(), below(3) != 0, next_id_ % 2 == 0);
  options.job = job;
  options.auto_commit = below(10) == 0;
  const auto up_to = [=](std::uint64_t end) {
    return [=](State& state) {
      Contents& root = state[0];
      root.exists = true;
      for (auto i = root.jobs.contains(job) ? root.jobs[job] : 0; i < end; root.jobs[job] = ++i) {
        root.ids.push_back(first_id + static_cast<std::int64_t>(i));
      }
    };
  };
  Operation operation{
      .name = cat(job, " up to ", target, options.auto_commit ? " with auto_commit" : ""),
      .run =
          [=](const Location& out) {
            Writer writer(out, options);
            for (auto i = writer.resume_from(); i < target; ++i) {
              put(writer, first_id + static_cast<std::int64_t>(i));
            }
            writer.finish();
            return Seen();
          },
      .apply = up_to(target),
      .makes_durable = true};
  for (std::uint64_t end = 1; options.auto_commit && end <= target; ++end) {
    operation.steps.emplace_back(up_to(end));
  }
  return operation;
}

Operation OperationSource::compact(std::size_t dataset, const State& state) {
  CompactOptions options;
  if (below(3) == 0) options.compression = any_codec();
  if (below(3) == 0) options.size_limit = kSizeLimit - 100 + below(500);
  return {.name = "compact",
          .dataset = dataset,
          .run =
              [=](const Location& folder) {
                mdsio::compact(folder, options);
                return Seen();
              },
          .may_fail = dataset == 0 && std::ranges::any_of(state[0].ids, is_of_part)};
}

Operation OperationSource::erase(const State& state) {
  const Ids& all = state[0].ids;
  Ids ids;
  std::vector<SampleRange> ranges;
  while (ids.empty() || below(3) == 0) {
    // The last shard is the one that appends compete for.
    const std::size_t begin = below(2) == 0 ? all.size() - 1 : below(all.size());
    const std::size_t end = std::min<std::size_t>(begin + 1 + below(7), all.size());
    if (std::any_of(&all[begin], all.data() + end, is_of_part)) continue;
    ids.insert(ids.end(), &all[begin], all.data() + end);
    ranges.push_back({begin, end});
  }
  const std::uint64_t revision = read_index(root_ / kFolders[0]).state.revision;
  return {.name = "delete " + describe(ids),
          .run =
              [=](const Location& root) {
                delete_samples(root, ranges, revision);
                return Seen();
              },
          .apply =
              [=](State& state) {
                const auto is_gone = [&](std::int64_t id) {
                  return std::ranges::count(ids, id) != 0;
                };
                std::erase_if(state[0].ids, is_gone);
                if (state[0].viewed) std::erase_if(*state[0].viewed, is_gone);
                if (state[0].doubled) std::erase_if(*state[0].doubled, is_gone);
              },
          .makes_durable = true};
}

// Makes, extends or removes the view, the added column or a tag.
Operation OperationSource::derive(const State& state) {
  const Contents& now = state[0];
  const unsigned choice = below(now.ids.empty() ? 1 : 3);
  const bool removes = below(5) == 0;
  if (choice == 1 && removes && now.viewed) {
    return on_root(
        "remove the view", [](const Location& root) { remove_view(root, "view"); },
        [](Contents& root) { root.viewed.reset(); });
  }
  if (choice == 1) {
    return on_root(
        "view", [](const Location& root) { make_view(root, "view", {.where = kViewRule}); },
        [](Contents& root) { root.viewed = root.ids; });
  }
  if (choice == 2 && removes && now.doubled) {
    return on_root(
        "remove the column", [](const Location& root) { remove_columns(root, {"twice"}); },
        [](Contents& root) { root.doubled.reset(); });
  }
  if (choice == 2) {
    return on_root("add the column", add_doubles, [](Contents& root) { root.doubled = root.ids; });
  }
  const std::string name = cat("tag", below(2));
  if (now.tags.contains(name)) {
    return on_root(
        "remove " + name, [=](const Location& root) { remove_tag(root, name); },
        [=](Contents& root) { root.tags.erase(name); });
  }
  return on_root(
      "add " + name, [=](const Location& root) { add_tag(root, name); },
      [=](Contents& root) { root.tags.emplace(name, root); });
}

// Reverts to a tag, or tags or reverts to one of the last revisions.
std::optional<Operation> OperationSource::go_back(const State& state) {
  const auto revert_to = [](const RevisionOptions& to, const Revision& past, bool may_fail) {
    return on_root(
        cat("revert to ", to.tag, to.revision.value_or(0)),
        [=](const Location& root) { revert(root, to); },
        [=](Contents& root) { static_cast<Revision&>(root) = past; }, may_fail);
  };
  const std::string name = cat("tag", below(2));
  const bool has_tag = state[0].tags.contains(name);
  if (has_tag && below(2) == 0) return revert_to({.tag = name}, state[0].tags.at(name), false);

  const std::vector<LogEntry> log = read_index(root_ / kFolders[0]).state.log;
  const std::size_t back = 1 + below(6);
  if (back >= log.size()) return std::nullopt;
  const LogEntry& target = log[log.size() - 1 - back];
  if (!revisions_.contains(target.id)) return std::nullopt;
  const Revision past = revisions_.at(target.id);
  bool may_fail =
      std::ranges::any_of(past.ids, is_of_part) || may_be_collected_.contains(target.id);
  for (const LogEntry& commit : std::span(log).last(back)) {
    // What was removed since comes back or not, depending on gc.
    if (commit.operation == "remove-view" || commit.operation == "remove-columns")
      return std::nullopt;
    may_fail |= commit.operation == "gc";
  }
  if (has_tag || below(3) != 0) return revert_to({.revision = target.revision}, past, may_fail);
  return on_root(
      cat("add ", name, " to ", target.revision),
      [=](const Location& root) { add_tag(root, name, {.revision = target.revision}); },
      [=](Contents& root) { root.tags.emplace(name, past); }, may_fail);
}

Operation OperationSource::read() {
  return {.name = "read",
          .run =
              [cache = cache_, luck = below(1000)](const Location& root) {
                const Dataset data = open_dataset(root, cache);
                Seen seen{.epoch = Ids()};
                auto epoch = data.epoch(luck % 3);
                for (const Sample& sample : epoch) {
                  if (seen.bookmark) seen.bookmark->rest.push_back(id_of(sample));
                  seen.epoch->push_back(id_of(sample));
                  if (seen.epoch->size() == luck % data.size()) {
                    seen.bookmark = {epoch.checkpoint().to_json()};
                  }
                }
                return seen;
              },
          .only_reads = true};
}

Operation OperationSource::resume(const Bookmark& bookmark) {
  return {
      .name = "resume",
      .run =
          [cache = cache_, bookmark](const Location& root) {
            Dataset data = open_dataset(root, cache);
            Ids rest;
            for (const Sample& sample : data.epoch(Checkpoint::from_json(bookmark.checkpoint))) {
              rest.push_back(id_of(sample));
            }
            if (rest == bookmark.rest) return Seen();
            throw Violation(
                cat("the epoch went on with ", describe(rest), ", not ", describe(bookmark.rest)));
          },
      .only_reads = true,
      .may_fail = bookmark.may_be_collected};
}

}  // namespace mdsio::test
