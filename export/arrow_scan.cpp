#include "export/arrow_scan.h"

#include <algorithm>

#include "base/text.h"

namespace mdsio {
namespace {

// Small batches are slow for a query engine, so those of a sparse selection are joined.
constexpr std::int64_t kLeastRows = 4096;
constexpr std::uint64_t kMostBytes = 16 << 20;

ArrowTable make_table(const RowSource& source, bool json_as_text) {
  ArrowTable table(source, json_as_text);
  std::vector<std::size_t> filled;
  std::uint64_t first = 0;
  for (std::size_t i = 0; i < source.shards().size() && first < source.samples(); ++i) {
    if (source.shards()[i].samples != 0) filled.push_back(i);
    first += source.shards()[i].samples;
  }
  std::vector<bool> skipped(source.shards().size(), true);
  if (!filled.empty()) skipped[filled.front()] = skipped[filled.back()] = false;
  table.infer_types(std::move(skipped), /*filters=*/false);
  table.keep_containers_as_text();
  return table;
}

bool have_same_type(const OutColumn& a, const OutColumn& b) {
  return a.name == b.name && a.kind == b.kind && a.dtype == b.dtype && a.width == b.width &&
         std::ranges::equal(a.children, b.children, have_same_type);
}

}  // namespace

RowSource open_source(const Location& dataset, const ExportOptions& options) {
  return RowSource::open(dataset.open(options.storage), {options.revision, options.tag},
                         {options.columns, options.where, options.view});
}

struct ArrowScan::State {
  std::vector<RowSource> sources;
  std::vector<ArrowTable> tables;  // One for each.
  std::string number_column;

  // `batch` is the table's record, or a copy with values.
  OutColumn with_numbers(OutColumn batch, OutColumn numbers) const {
    numbers.name = number_column;
    if (!number_column.empty()) batch.children.insert(batch.children.begin(), std::move(numbers));
    return batch;
  }
  OutColumn record() const {
    return with_numbers(tables.front().record(), {.kind = OutColumn::Kind::kNumber});
  }
};

class ArrowScan::Reader {
 public:
  explicit Reader(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  // The scanning threads may need the host's lock before they can end.
  ~Reader() {
    blocking([&] { scanner_.reset(); });
  }

  bool fill(OutColumn& out) {
    OutColumn batch = state_->tables.front().record(), numbers{.kind = OutColumn::Kind::kNumber};
    for (std::uint64_t bytes = 0; batch.length < kLeastRows && bytes < kMostBytes;) {
      const std::optional<SampleGroup> group = next_group();
      if (!group) break;
      try {
        table_->fill(*group, batch);
      } catch (const TypeChanged& changed) {
        throw InvalidArgument(cat(state_->sources[source_].store().url(), ": the column ",
                                  quote(changed.column), " has another type near sample ",
                                  group->first, " than at the start and the end. Use ",
                                  "mdsio.scan(..., json_as_text=True), or leave the column out"));
      }
      for (const std::uint32_t i : group->selected) {
        numbers.add_number(group->first + i);
        bytes += (*group)[i].size();
      }
    }
    out = state_->with_numbers(std::move(batch), std::move(numbers));
    return out.length != 0;
  }

 private:
  std::optional<SampleGroup> next_group() {
    for (; source_ < state_->sources.size(); ++source_, scanner_.reset()) {
      if (!scanner_) {
        scanner_ = state_->sources[source_].scan();
        table_.emplace(state_->tables[source_]);
      }
      if (auto group = scanner_->next()) return group;
    }
    return std::nullopt;
  }

  const std::shared_ptr<const State> state_;
  std::size_t source_ = 0;
  std::optional<ArrowTable> table_;
  std::unique_ptr<JoinedScanner> scanner_;
};

ArrowScan::ArrowScan(std::vector<RowSource> sources, bool json_as_text, std::string number_column) {
  const auto state =
      std::make_shared<State>(State{std::move(sources), {}, std::move(number_column)});
  for (const RowSource& source : state->sources) {
    const OutColumn& record = state->tables.emplace_back(make_table(source, json_as_text)).record();
    if (!have_same_type(record, state->tables.front().record())) {
      throw InvalidArgument(
          cat(source.store().url(), ": a table has one set of columns, but this ",
              "stream's differ from the first's. Name the common ones in columns"));
    }
    if (state->number_column.empty() ||
        std::ranges::count(record.children, state->number_column, &OutColumn::name) == 0) {
      continue;
    }
    throw InvalidArgument(cat("there is a column ", quote(state->number_column),
                              " already; give the sample numbers another name"));
  }
  state_ = state;
}

OwnedSchema ArrowScan::schema() const { return export_schema(state_->record()); }

OwnedStream ArrowScan::stream() const {
  return make_stream(state_->record(),
                     [reader = std::make_shared<Reader>(state_)](OutColumn& batch) {
                       bool has_rows = false;
                       blocking([&] { has_rows = reader->fill(batch); });
                       return has_rows;
                     });
}

}  // namespace mdsio
