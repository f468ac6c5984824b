#include <algorithm>
#include <deque>

#include <mdsio/dataset.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/sample_printer.h"
#include "format/number.h"
#include "index/column_groups.h"
#include "maintain/query/row_source.h"

namespace mdsio::cli {
namespace {

constexpr std::size_t kTakeAtOnce = 1024;

/// One item of --index. As in Python, negative numbers count from the end, and a range is clamped
/// to the samples that exist.
class Selection {
 public:
  explicit Selection(std::string_view text) {
    const std::size_t colon = text.find(':');
    is_range_ = colon != std::string_view::npos;
    const auto bound = [&](std::string_view digits, std::int64_t open) {
      if (digits.empty()) return open;
      if (const auto number = parse_exactly<std::int64_t>(digits)) return *number;
      throw UsageError(cat("--index: ", quote(text), " is not a number or a range like 10:20"));
    };
    begin_ = bound(text.substr(0, colon), 0);
    if (is_range_) end_ = bound(text.substr(colon + 1), INT64_MAX);
  }

  /// The first sample, and the one past the last.
  std::pair<std::uint64_t, std::uint64_t> within(std::uint64_t samples) const {
    const auto size = static_cast<std::int64_t>(samples);
    const auto place = [&](std::int64_t at) {
      return std::clamp<std::int64_t>(at < 0 ? at + size : at, 0, size);
    };
    if (is_range_) return {place(begin_), std::max(place(begin_), place(end_))};
    if (begin_ < -size || begin_ >= size) {
      throw OutOfRange(cat("there is no sample ", begin_, " in a dataset of ", size, " samples"));
    }
    return {place(begin_), place(begin_) + 1};
  }

 private:
  bool is_range_;
  std::int64_t begin_;
  std::int64_t end_ = 0;
};

/// The samples that --where lets through, up to --limit, go to the printer.
class Filter {
 public:
  /// `where` has an expression for each stream, or none.
  Filter(const Dataset& dataset, SamplePrinter& printer, const std::deque<Expression>& where,
         std::uint64_t limit)
      : dataset_(dataset), printer_(printer), left_(limit) {
    for (const Expression& expression : where) evaluators_.emplace_back(expression);
  }

  bool wants_more() const { return left_ > 0; }
  /// How many samples are worth fetching together.
  std::uint64_t wanted() const { return evaluators_.empty() ? left_ : UINT64_MAX; }

  void add(const Sample& sample, std::uint64_t index) {
    bool passes = wants_more();
    if (passes && !evaluators_.empty()) {
      Evaluator& where = evaluators_[printer_.stream_of(index)];
      prefix_errors([&] { return dataset_.describe(index); },
                    [&] { passes = where.is_true(sample.schema(), sample.bytes()); });
    }
    if (!passes) return;
    printer_.add(sample, index);
    --left_;
  }

 private:
  const Dataset& dataset_;
  SamplePrinter& printer_;
  std::deque<Evaluator> evaluators_;
  std::uint64_t left_;
};

void print_selected(const Dataset& dataset, const std::vector<Selection>& selections,
                    Filter& filter) {
  std::vector<std::pair<std::uint64_t, std::uint64_t>> ranges;
  ranges.reserve(selections.size());
  for (const Selection& selection : selections) ranges.push_back(selection.within(dataset.size()));
  std::vector<std::uint64_t> indices;
  const auto take = [&] {
    const std::vector<Sample> samples = dataset.take(indices);
    for (std::size_t i = 0; i < samples.size(); ++i) filter.add(samples[i], indices[i]);
    indices.clear();
  };
  for (const auto& [begin, end] : ranges) {
    for (std::uint64_t index = begin; index < end && filter.wants_more(); ++index) {
      indices.push_back(index);
      if (indices.size() >= std::min<std::uint64_t>(kTakeAtOnce, filter.wanted())) take();
    }
  }
  take();
}

void print_epoch(const Dataset& dataset, Filter& filter) {
  Epoch<Sample> epoch = dataset.epoch(0);
  while (const Sample* sample = filter.wants_more() ? epoch.next() : nullptr) {
    filter.add(*sample, epoch.index());
  }
}

Columns columns_of(const Stream& stream) {
  const auto store = stream.remote.open(stream.storage_options);
  return all_columns(
      load_revision(*store, load_existing(*store).index, {stream.revision, stream.tag}).index);
}

}  // namespace

void run_cat(Command command) {
  std::vector<std::string> datasets;
  bool shuffle = false;
  std::optional<std::uint64_t> seed;
  PrintOptions printing;
  std::uint64_t limit = UINT64_MAX;
  std::vector<std::string> index;
  std::optional<std::string> where;
  Stream each;
  command.option("DATASET", datasets, "Folders or URLs, read as one", Need::kRequired)
      .flag("--shuffle", shuffle, "Mix the datasets, in the order of a first training epoch")
      .option("--seed", seed, "Shuffle with this seed")
      .list("--columns", printing.columns, "Only these columns, in this order: a,b")
      .option("--limit", limit, "Stop after so many samples")
      .list("--index", index, "Only these samples, counted from 0: 5,10:20,-1")
      .option("--where SQL", where, "Only the samples for which this SQL expression is true")
      .option("--view NAME", each.view, "Read this view; --index then counts within it")
      .revision("--revision", each.revision, each.tag,
                "Read the dataset as it was at this revision")
      .flag("--table", printing.as_table, "Print a table with sample numbers and shortened values")
      .option("--extract FOLDER", printing.extract,
              "Write images and other binary values to files in this folder, and print their paths")
      .storage(each.storage_options)
      .example(
          "mds cat s3://bucket/corpus --index 5,10:20 --columns id,text\n"
          "mds cat photos --where \"label = 'cat'\" --limit 20 --table --extract cats")
      .parse();

  shuffle = shuffle || seed;
  if (shuffle && !index.empty()) throw UsageError("--index cannot be combined with a shuffle");
  if (each.revision && datasets.size() > 1) throw UsageError("--revision needs one dataset");
  std::vector<Selection> selections(index.begin(), index.end());
  // For a few samples from the start, range requests are cheaper than prefetching whole shards.
  if (!shuffle && index.empty() && !where && limit <= kTakeAtOnce) selections.emplace_back(":");

  DatasetOptions options{
      .batch_size = std::clamp<std::uint64_t>(limit, 1, 32), .shuffle = shuffle, .world_size = 1};
  options.columns = printing.columns;
  if (seed) options.shuffle_seed = *seed;
  std::vector<Stream> streams;
  std::deque<Expression> expressions;
  for (const std::string& url : datasets) {
    each.remote = url;
    streams.push_back(each);
    if (!where) continue;
    const Expression& expression = expressions.emplace_back("where", *where, columns_of(each));
    if (printing.columns.empty()) continue;
    std::ranges::move(expression.columns(), std::back_inserter(options.columns));
  }
  const Dataset dataset(std::move(streams), options);

  SamplePrinter printer(dataset, printing);
  Filter filter(dataset, printer, expressions, limit);
  try {
    if (selections.empty()) {
      print_epoch(dataset, filter);
    } else {
      print_selected(dataset, selections, filter);
    }
  } catch (const Error&) {
    printer.flush();
    throw;
  }
  printer.flush();
}

}  // namespace mdsio::cli
