#include "tests/cpp/model/operations.h"

#include <algorithm>

#include <mdsio/dataset.h>
#include <mdsio/gc.h>
#include <mdsio/merge.h>
#include <mdsio/rewrite.h>
#include <mdsio/writer.h>

#include "base/text.h"
#include "index/checksums_file.h"
#include "index/snapshot.h"
#include "reader/shard/scan.h"

namespace mdsio::test {
namespace {

using Seen = Operation::Seen;

// An id tells where its sample was written: to a dataset, or by one of the root's two jobs.
constexpr std::int64_t kIdsPerOrigin = 1'000'000;
constexpr std::uint64_t kSizeLimit = 420;  // About five samples.

std::size_t origin_of(std::int64_t id) { return id / kIdsPerOrigin; }
bool is_of_part(std::int64_t id) { return origin_of(id) == 1 || origin_of(id) == 2; }
std::string text_of(std::int64_t id) { return cat(id, std::string(id % 23, '.')); }

std::int64_t id_of(const Sample& sample) {
  const auto id = sample.get<std::int64_t>("id");
  if (sample.get<std::string_view>("text") != text_of(id)) {
    throw Violation(cat("sample ", id, " has the wrong text"));
  }
  return id;
}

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

Operation merge() {
  return {.name = "merge",
          .run =
              [](const Location& root) {
                merge_index(root, {.skip_incomplete = true});
                return Seen();
              },
          .apply = merge_model,
          .makes_durable = true};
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

Dataset open_dataset(const Location& location, const std::filesystem::path& cache) {
  return Dataset({{.remote = location, .local = cache}},
                 {.shuffle = true, .shuffle_block_size = 12, .rank = 0, .world_size = 1});
}

}  // namespace

std::string describe(const Contents& contents) {
  std::string text = contents.exists ? "[" : "nothing [";
  for (const std::int64_t id : contents.ids) text += cat(' ', id);
  for (const auto& [job, samples] : contents.jobs) text += cat(' ', job, '=', samples);
  return text + " ]";
}

Contents observe(const std::filesystem::path& folder) {
  try {
    const auto store = Location(folder).open();
    const IndexSnapshot snapshot = load_snapshot(*store);
    Contents contents{.exists = snapshot.exists()};
    for (const ShardEntry& shard : snapshot.index.shards) {
      if (needs_block_checksums(shard) && !load_block_checksums(*store, shard)) {
        throw Violation(cat(shard.raw.basename, " has no checksums"));
      }
      scan_shard(*store, shard, [&](Bytes sample) {
        contents.ids.push_back(id_of({shard.config->schema, sample, nullptr}));
      });
    }
    for (const auto& [name, job] : snapshot.index.state.jobs) contents.jobs[name] = job.samples;
    return contents;
  } catch (const Error& error) {
    throw Violation(cat("the dataset cannot be read: ", error.what()));
  }
}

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
  for (;;) {
    const std::size_t dataset = below(4) != 0 ? 0 : 1 + below(2);
    const bool exists = state[dataset].exists;
    const unsigned choice = below(40);
    if (choice < 12) return write(dataset, false);
    if (choice < 14) return write(0, true);
    if (choice < 20) return run_job(state);
    if (choice < 23 && (state[1].exists || state[2].exists)) return merge();
    if (choice >= 23 && choice < 28 && exists) return compact(dataset, state);
    if (choice >= 28 && choice < 34 && !std::ranges::all_of(state[0].ids, is_of_part)) {
      return erase(state);
    }
    if (choice >= 34 && exists) return collect(dataset);
  }
}

Operation OperationSource::write(std::size_t dataset, bool overwrite) {
  Ids ids(1 + below(below(3) == 0 ? 12 : 3));
  for (std::int64_t& id : ids) id = static_cast<std::int64_t>(dataset) * kIdsPerOrigin + next_id_++;
  WriterOptions options = writer_options(any_codec(), below(3) != 0, next_id_ % 2 == 0);
  options.mode = overwrite ? Mode::kOverwrite : Mode::kAppend;
  return {.name = cat(overwrite ? "overwrite " : "append ", describe({true, ids})),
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
                if (overwrite) contents = {};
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
  return {.name = "delete " + describe({true, ids}),
          .run =
              [=](const Location& root) {
                delete_samples(root, ranges, revision);
                return Seen();
              },
          .apply =
              [=](State& state) {
                std::erase_if(state[0].ids,
                              [&](std::int64_t id) { return std::ranges::count(ids, id) != 0; });
              },
          .makes_durable = true};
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
            throw Violation(cat("the epoch went on with ", describe({true, rest}), ", not ",
                                describe({true, bookmark.rest})));
          },
      .only_reads = true,
      .may_fail = bookmark.may_be_collected};
}

}  // namespace mdsio::test
