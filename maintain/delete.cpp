#include <algorithm>

#include <mdsio/rewrite.h>
#include <mdsio/warning.h>

#include "base/text.h"
#include "index/history.h"
#include "maintain/rewriter.h"

namespace mdsio {
namespace {

// Sorts the ranges, joins those that touch, and drops the empty ones.
std::vector<SampleRange> normalize(std::vector<SampleRange> ranges) {
  std::ranges::sort(ranges, {}, &SampleRange::begin);
  std::vector<SampleRange> joined;
  for (const SampleRange& range : ranges) {
    if (range.end < range.begin) {
      throw InvalidArgument(
          cat("the range ", range.begin, ':', range.end, " ends before it begins"));
    }
    if (!joined.empty() && range.begin <= joined.back().end) {
      joined.back().end = std::max(joined.back().end, range.end);
    } else if (range.begin != range.end) {
      joined.push_back(range);
    }
  }
  return joined;
}

std::vector<Replacement> make_plan(const Rewriter& rewriter, std::span<const SampleRange> ranges) {
  std::vector<Replacement> plan;
  std::uint64_t first = 0;
  for (std::size_t i = 0; !ranges.empty(); ++i) {
    const ShardEntry& shard = rewriter.base().shards.at(i);
    const std::uint64_t end = first + shard.samples;
    Replacement replacement{.begin = i, .end = i + 1, .config = shard.config};
    while (first != end && !ranges.empty() && ranges.front().begin < end) {
      const SampleRange& range = ranges.front();
      replacement.dropped.push_back(
          {std::max(range.begin, first) - first, std::min(range.end, end) - first});
      if (range.end > end) break;
      ranges = ranges.subspan(1);
    }
    first = end;
    if (replacement.dropped.empty()) continue;
    rewriter.check_own(shard);
    plan.push_back(std::move(replacement));
  }
  return plan;
}

void warn_of_rejects(const Store& store, const Index& index) {
  if (index.report().rejects.empty()) return;
  const std::string command = "mds rejects " + shell_word(store.url());
  warn(cat(printable(store.url()), ": the dataset also keeps rejected rows, which may hold the ",
           "same person's data. `", command, "` shows them, and `", command,
           " --purge` removes them"));
}

}  // namespace

RewriteResult delete_samples(const Location& dataset, std::vector<SampleRange> samples,
                             std::uint64_t revision, const DeleteOptions& options) {
  samples = normalize(std::move(samples));
  Rewriter rewriter(dataset, options.storage, "delete", options.dry_run);
  const DatasetVersion version = version_of_revision(rewriter.store(), rewriter.base(), revision);
  rewriter.check_lineage(rewriter.base(), version.lineage);
  if (!samples.empty() &&
      samples.back().end > std::min(version.samples, rewriter.base().samples())) {
    throw OutOfRange(cat(rewriter.store().url(), ": there is no sample ", samples.back().end - 1,
                         "; revision ", revision, " has ", version.samples));
  }
  // A shard that an append has filled starts with its old samples, so the same ranges apply.
  const auto rebase = [&](Replacement& last, const Index& index) {
    const ShardEntry& filled = index.shards[last.begin];
    last.config = filled.config;
    last.shards = rewriter.rewrite({&filled, 1}, last);
  };
  if (!samples.empty()) warn_of_rejects(rewriter.store(), rewriter.base());
  return rewriter.run(make_plan(rewriter, samples), options.on_progress, rebase, true);
}

}  // namespace mdsio
