#include <unordered_map>

#include <mdsio/rewrite.h>
#include <mdsio/warning.h>

#include "base/text.h"
#include "maintain/query/keys.h"
#include "maintain/ranges.h"
#include "maintain/rewriter.h"

namespace mdsio {
namespace {

// How many samples an expression selects in each shard that has been scanned whole, by its file.
using Matches = std::unordered_map<std::string, std::uint64_t>;

void check_selection(const DeleteSelection& selection) {
  if (selection.samples.has_value() == (selection.where || selection.duplicates)) {
    throw InvalidArgument("say which samples to delete: by number, or with where or duplicates");
  }
  if (selection.samples && !selection.revision && selection.tag.empty()) {
    throw InvalidArgument("deleting by number needs the revision in which they were chosen");
  }
}

// Calls `take` for each selected sample of the shards that `matches` does not know, and adds those.
void scan_matches(const RowSource& source, Matches& matches, const Progress::Listener& on_progress,
                  const std::function<void(std::uint64_t)>& take) {
  std::vector<bool> known;
  for (const ShardEntry& shard : source.shards()) {
    known.push_back(matches.contains(shard.file().basename));
  }
  const auto drop_data = [](SampleGroup& group) { std::string().swap(group.data); };
  const auto scanner = source.scan(drop_data, known);
  const ShardEntry* shard = nullptr;
  std::uint64_t scanned = 0, selected = 0;
  while (const auto group = scanner->next()) {
    for (const std::uint32_t i : group->selected) take(group->first + i);
    if (std::exchange(shard, group->shard) != group->shard) scanned = selected = 0;
    scanned += group->size();
    selected += group->selected.size();
    if (scanned == shard->samples) matches[shard->file().basename] = selected;
    if (on_progress) on_progress(group->first + group->size(), source.samples());
  }
}

std::vector<SampleRange> find_samples(const Rewriter& rewriter, const DeleteSelection& selection,
                                      std::uint64_t samples, const DeleteOptions& options,
                                      Matches& matches) {
  const RowSource source(
      rewriter.shared_store(), {rewriter.base(), samples},
      {.where = selection.where, .key = selection.duplicates, .key_setting = "duplicates"});
  if (source.samples() < samples) {
    throw InvalidArgument(source.coverage().lag + ", so that the delete misses no sample");
  }
  if (samples > 0 && source.columns_in_expressions().empty()) {
    throw InvalidArgument(
        "the expression reads no column, so it is the same for every sample. Text goes "
        "in single quotes, and the name of a column in none or in double quotes");
  }
  std::vector<SampleRange> ranges;
  const auto add = [&](std::uint64_t number) { add_number(ranges, number); };
  if (!selection.duplicates) {
    scan_matches(source, matches, options.on_progress, add);
    return ranges;
  }
  const Bitmap later = find_copies(source, options.on_progress).later;
  for (std::uint64_t number = 0; number < samples; ++number) {
    if (later[number]) add(number);
  }
  return ranges;
}

// A tag can also hold samples that have left the dataset in other ways, so its own shards are read.
std::optional<std::uint64_t> count_matches(const Rewriter& rewriter, const TaggedRevision& tag,
                                           const std::string& where, Matches& matches) {
  try {
    const RowSource source(rewriter.shared_store(),
                           {load_tagged(rewriter.store(), tag), tag.samples}, {.where = where});
    if (source.samples() < tag.samples) return std::nullopt;
    scan_matches(source, matches, nullptr, [](std::uint64_t /*number*/) {});
    std::uint64_t count = 0;
    for (const ShardEntry& shard : source.shards()) count += matches[shard.file().basename];
    return count;
  } catch (const Interrupted&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;  // It may lack the expression's columns.
  }
}

std::vector<HoldingTag> find_holding_tags(const Rewriter& rewriter,
                                          const DeleteSelection& selection,
                                          std::span<const SampleRange> ranges, Matches& matches) {
  std::vector<HoldingTag> holding;
  for (const auto& [name, tag] : rewriter.base().state.tags) {
    std::optional<std::uint64_t> count;
    if (selection.where) count = count_matches(rewriter, tag, *selection.where, matches);
    if (!count && (keeps_numbers(rewriter.base(), tag.lineage) || ranges.empty())) {
      count = count_below(ranges, tag.samples);
    }
    if (count != 0U) holding.push_back({name, count});
  }
  return holding;
}

void warn_of_copies(const Store& store, const Index& index, const RewriteResult& result) {
  const std::string url = printable(store.url()), argument = shell_word(store.url());
  for (const auto& [name, samples] : result.holding_tags) {
    warn(cat(url, ": the tag ", quote(name),
             samples ? cat(" still holds ", *samples, " of these samples")
                     : " may still hold these samples",
             ", and gc will not remove them. To erase them, run `mds tag ", argument, ' ',
             shell_word(name), " --remove` before gc"));
  }
  if (result.deleted == 0 || index.report().rejects.empty()) return;
  warn(cat(url, ": the dataset also keeps rejected rows, which may hold the same person's data. ",
           "`mds rejects ", argument, "` shows them, and `mds rejects ", argument,
           " --purge` removes them"));
}

}  // namespace

RewriteResult delete_selected(const Location& dataset, const DeleteSelection& selection,
                              const DeleteOptions& options) {
  check_selection(selection);
  std::vector<SampleRange> ranges =
      normalize(selection.samples.value_or(std::vector<SampleRange>()));
  Rewriter rewriter(dataset, options.storage, "delete", options.dry_run);
  const Index& base = rewriter.base();
  const RevisionName name{selection.revision, selection.tag};
  const DatasetVersion version = version_of(rewriter.store(), base, name);
  rewriter.check_lineage(base, version.lineage);
  const std::uint64_t samples = std::min(version.samples, base.samples());
  Matches matches;
  if (!selection.samples) ranges = find_samples(rewriter, selection, samples, options, matches);
  check_within(rewriter.store(), ranges, name, samples);
  std::vector<Replacement> plan = plan_deletion(base.shards, ranges);
  for (const Replacement& replacement : plan) rewriter.check_own(base.shards[replacement.begin]);

  RewriteResult planned{.deleted = count_below(ranges)};
  if (!selection.samples && planned.deleted > 1 && planned.deleted == base.samples()) {
    warn(cat(printable(rewriter.store().url()),
             ": the expression is true for every sample. Until gc, `mds revert` undoes a delete"));
  }
  if (!selection.duplicates) {
    planned.holding_tags = find_holding_tags(rewriter, selection, ranges, matches);
    warn_of_copies(rewriter.store(), base, planned);
  }
  // A shard that an append has filled starts with its old samples, so the same ranges apply.
  const auto rebase = [&](Replacement& last, const Index& index) {
    const ShardEntry& filled = index.shards[last.begin];
    last.config = filled.config;
    last.shards = rewriter.rewrite({&filled, 1}, last);
  };
  RewriteResult result = rewriter.run(std::move(plan), options.on_progress, rebase, true);
  result.holding_tags = std::move(planned.holding_tags);
  return result;
}

RewriteResult delete_samples(const Location& dataset, std::vector<SampleRange> samples,
                             std::uint64_t revision, const DeleteOptions& options) {
  return delete_selected(dataset, {.samples = std::move(samples), .revision = revision}, options);
}

}  // namespace mdsio
