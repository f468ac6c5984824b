#include <algorithm>

#include <mdsio/dataset.h>

#include "base/text.h"
#include "base/wait.h"
#include "cli/commands.h"
#include "format/column_selection.h"
#include "format/number.h"
#include "format/sample_json.h"

namespace mdsio::cli {
namespace {

constexpr std::size_t kFlushBytes = 1 << 16;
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

class Printer {
 public:
  Printer(const Dataset& dataset, std::vector<std::string> columns)
      : dataset_(dataset), columns_(std::move(columns)) {
    for (const StreamInfo& stream : dataset.streams()) {
      stream_ends_.push_back((stream_ends_.empty() ? 0 : stream_ends_.back()) + stream.samples);
      evolved_.push_back({Schema(stream.evolved_columns)});
    }
  }

  void add(const Sample& sample, std::uint64_t index) {
    try {
      append_sample_json(lines_, sample.schema(), sample.bytes(),
                         selected_in(sample.schema(), index));
    } catch (const CorruptData& error) {
      throw CorruptData(cat(dataset_.describe(index), ": ", error.what()));
    }
    if (lines_.size() >= kFlushBytes) flush();
  }

  void flush() {
    print(std::exchange(lines_, {}));
    lines_.reserve(2 * kFlushBytes);
    check_interrupt();
  }

 private:
  std::span<const SelectedColumn> selected_in(const Schema& schema, std::uint64_t index) {
    if (std::exchange(schema_, &schema) == &schema) return selected_;
    const EvolvedColumns& all =
        evolved_[std::ranges::upper_bound(stream_ends_, index) - stream_ends_.begin()];
    selected_ = select_columns(schema, all.schema.size() != 0 ? &all : nullptr, columns_);
    return selected_;
  }

  const Dataset& dataset_;
  std::vector<std::string> columns_;
  std::vector<std::uint64_t> stream_ends_;
  std::vector<EvolvedColumns> evolved_;  // For each stream. Empty unless it has evolved.
  const Schema* schema_ = nullptr;       // Of the last sample.
  std::vector<SelectedColumn> selected_;
  std::string lines_;
};

void print_selected(const Dataset& dataset, const std::vector<Selection>& selections,
                    std::uint64_t limit, Printer& printer) {
  std::vector<std::pair<std::uint64_t, std::uint64_t>> ranges;
  ranges.reserve(selections.size());
  for (const Selection& selection : selections) ranges.push_back(selection.within(dataset.size()));
  std::vector<std::uint64_t> indices;
  const auto take = [&] {
    const std::vector<Sample> samples = dataset.take(indices);
    for (std::size_t i = 0; i < samples.size(); ++i) printer.add(samples[i], indices[i]);
    indices.clear();
  };
  for (const auto& [begin, end] : ranges) {
    for (std::uint64_t index = begin; index < end && limit > 0; ++index, --limit) {
      indices.push_back(index);
      if (indices.size() == kTakeAtOnce) take();
    }
  }
  take();
}

void print_epoch(const Dataset& dataset, std::uint64_t limit, Printer& printer) {
  Epoch<Sample> epoch = dataset.epoch(0);
  for (std::uint64_t i = 0; i < limit; ++i) {
    const Sample* sample = epoch.next();
    if (sample == nullptr) break;
    printer.add(*sample, epoch.index());
  }
}

}  // namespace

void run_cat(Command command) {
  std::vector<std::string> datasets;
  bool shuffle = false;
  std::optional<std::uint64_t> seed;
  std::vector<std::string> columns;
  std::uint64_t limit = UINT64_MAX;
  std::vector<std::string> index;
  std::optional<std::uint64_t> revision;
  StorageOptions storage;
  command.option("DATASET", datasets, "Folders or URLs, read as one", Need::kRequired)
      .flag("--shuffle", shuffle, "Mix the datasets, in the order of a first training epoch")
      .option("--seed", seed, "Shuffle with this seed")
      .list("--columns", columns, "Only these columns, in this order: a,b")
      .option("--limit", limit, "Stop after so many samples")
      .list("--index", index, "Only these samples, counted from 0: 5,10:20,-1")
      .option("--revision", revision, "Read the dataset as it was at this revision")
      .storage(storage)
      .example("mds cat s3://bucket/corpus --index 5,10:20 --columns id,text")
      .parse();

  shuffle = shuffle || seed;
  if (shuffle && !index.empty()) throw UsageError("--index cannot be combined with a shuffle");
  if (revision && datasets.size() > 1) throw UsageError("--revision needs one dataset");
  std::vector<Selection> selections(index.begin(), index.end());
  // For a few samples from the start, range requests are cheaper than prefetching whole shards.
  if (!shuffle && index.empty() && limit <= kTakeAtOnce) selections.emplace_back(":");

  DatasetOptions options{
      .batch_size = std::clamp<std::uint64_t>(limit, 1, 32), .shuffle = shuffle, .world_size = 1};
  options.columns = columns;
  if (seed) options.shuffle_seed = *seed;
  std::vector<Stream> streams;
  streams.reserve(datasets.size());
  for (const std::string& url : datasets) {
    streams.push_back({.remote = url, .revision = revision, .storage_options = storage});
  }
  const Dataset dataset(std::move(streams), options);

  Printer printer(dataset, columns);
  try {
    if (selections.empty()) {
      print_epoch(dataset, limit, printer);
    } else {
      print_selected(dataset, selections, limit, printer);
    }
  } catch (const Error&) {
    printer.flush();
    throw;
  }
  printer.flush();
}

}  // namespace mdsio::cli
