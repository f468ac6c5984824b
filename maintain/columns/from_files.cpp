// Adds columns from files:
//
// 1. Ingest the files into a dataset in the temporary folder.
// 2. With a key, find each sample's row there.
// 3. Copy the rows, in the order of the samples, into the group's shards.
#include <algorithm>

#include <mdsio/dataset.h>

#include "base/random.h"
#include "base/text.h"
#include "format/column_selection.h"
#include "format/decode.h"
#include "format/encode.h"
#include "index/column_groups.h"
#include "index/names.h"
#include "index/revisions.h"
#include "maintain/columns/group_edit.h"
#include "maintain/query/keys.h"
#include "store/access.h"
#include "writer/shard_writer.h"

namespace mdsio {
namespace {

namespace fs = std::filesystem;

constexpr const char* kJob = "files";
constexpr std::uint64_t kBytesAtOnce = 16 << 20;

class TemporaryFolder {
 public:
  TemporaryFolder() {
    fs::create_directory(path_);
    fs::permissions(path_, fs::perms::owner_all);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_ = fs::temp_directory_path() / ("mdsio-columns-" + random_token(12));
};

// Returns the columns of the rows, with the key.
Columns ingest_rows(const fs::path& folder, const std::vector<std::string>& inputs, Columns columns,
                    const ColumnFilesOptions& options) {
  if (options.on && !columns.empty()) columns.emplace(*options.on, "");
  fs::remove_all(folder);
  IngestOptions ingestion{.writer = {.columns = std::move(columns), .compression = ""},
                          .input = options.input,
                          .force = true};
  try {
    const IngestResult result = ingest(folder, inputs, ingestion);
    if (result.report.accepted == 0) throw InvalidArgument("the files have no rows");
    return result.columns;
  } catch (const InvalidValue& error) {
    // Its other lines are about appending.
    const std::string_view message = error.what();
    throw InvalidValue(cat(message.substr(0, message.find('\n')), "\nNothing was added."),
                       error.column());
  }
}

// As for an append, the dataset's settings serve the inputs, but are not sent to another service.
ColumnFilesOptions with_input_storage(ColumnFilesOptions options, const Store& store,
                                      const std::vector<std::string>& inputs) {
  const std::string scheme = store.url().substr(0, store.url().find(':') + 1);
  const auto is_elsewhere = [&](const std::string& input) {
    return input.find("://") != std::string::npos && !input.starts_with(scheme);
  };
  const bool shares = store.local_path({}) || std::ranges::none_of(inputs, is_elsewhere);
  if (shares && !options.input.storage) options.input.storage = options.storage;
  return options;
}

Columns without_key(Columns columns, const std::optional<std::string>& key) {
  if (key && columns.erase(*key) == 0) {
    throw InvalidArgument(cat("the files have no column ", quote(*key), "; they have ",
                              printable(Schema(columns).describe())));
  }
  return columns;
}

// More values for a column must get its encoding, whatever they would suggest by themselves.
Columns as_added_before(const Index& index, Columns columns) {
  for (const ColumnGroup& group : index.state.groups) {
    const auto name = &Columns::value_type::first;
    if (group.job == kJob && std::ranges::equal(group.columns, columns, {}, name, name)) {
      return group.columns;
    }
  }
  return columns;
}

struct Match {
  std::uint64_t sample, row;
};

// The row of each sample, a few million samples at a time.
class Join {
 public:
  Join(const RowSource& samples, const RowSource& rows, SampleRange range)
      : range_(range),
        matches_(buckets_for(range.end - range.begin)),
        used_(rows.samples(), false) {
    KeyScan how{.buckets = buckets_for(rows.samples()), .digits_are_numbers = true};
    how.on_sample = [](std::uint64_t row, bool is_null) {
      if (is_null) throw InvalidArgument(cat("row ", row + 1, " of the files has no key"));
    };
    const Buckets<KeyedSample> row_keys = scan_keys(rows, how);
    std::uint64_t end = 0;
    for (const ShardEntry& shard : samples.shards()) {
      how.skipped.push_back((end += shard.samples) <= range.begin);
    }
    how.on_sample = [&](std::uint64_t sample, bool is_null) {
      if (is_null && sample >= range.begin) miss(sample);
    };
    const Buckets<KeyedSample> sample_keys = scan_keys(samples, how);
    for (std::size_t bucket = 0; bucket < how.buckets; ++bucket) {
      KeyTable table;
      row_keys.for_each(bucket, [&](const KeyedSample& row) {
        const std::uint64_t first = table.insert(row);
        if (first == row.number) return;
        throw InvalidArgument(cat("the key ", describe_key(rows, first), " is repeated: rows ",
                                  first + 1, " and ", row.number + 1,
                                  " of the files both have it. Nothing was added"));
      });
      sample_keys.for_each(bucket, [&](const KeyedSample& sample) { match(sample, table); });
    }
    if (missing_ == 0) return;
    throw InvalidArgument(cat(samples.store().url(), ": the files have no row for ", missing_,
                              missing_ == 1 ? " sample: " : " samples, such as ", "sample ",
                              first_missing_, ", whose key is ",
                              describe_key(samples, first_missing_), ". Nothing was added"));
  }

  std::uint64_t unused_rows() const { return used_.size() - used_.count(); }

  void for_each_stretch(const std::function<void(std::span<const std::uint64_t>)>& take) const {
    for (std::size_t bucket = 0; bucket < matches_.size(); ++bucket) {
      const std::uint64_t first = std::min(range_.begin + bucket * stretch(), range_.end);
      std::vector<std::uint64_t> rows(std::min(stretch(), range_.end - first));
      matches_.for_each(bucket,
                        [&](const Match& match) { rows[match.sample - first] = match.row; });
      take(rows);
    }
  }

 private:
  std::uint64_t stretch() const { return (range_.end - range_.begin) / matches_.size() + 1; }

  void match(const KeyedSample& sample, const KeyTable& table) {
    if (sample.number < range_.begin) return;
    const auto row = table.find(sample.key);
    if (!row) return miss(sample.number);
    matches_.add((sample.number - range_.begin) / stretch(), {sample.number, *row});
    used_.set(*row);
  }

  void miss(std::uint64_t sample) {
    first_missing_ = std::min(first_missing_, sample);
    ++missing_;
  }

  SampleRange range_;
  Buckets<Match> matches_;
  Bitmap used_;
  std::uint64_t missing_ = 0, first_missing_ = UINT64_MAX;
};

// Writes the group's shards. They end where the dataset's do, so a shuffle reads both at one pace.
class GroupWriter {
 public:
  GroupWriter(const std::shared_ptr<Store>& store, const Index& index, const GroupEdit& edit,
              const WriterOptions& options)
      : own_(index.shards),
        number_(edit.samples.begin),
        config_(resolve_config(options, nullptr)),
        writer_(substore(store, kHiddenFolder),
                {.config = config_, .piece_size = options.piece_size.value()}) {}

  // `row` may have more columns than the group.
  void add(const Schema& schema, Bytes row) {
    for (; number_ >= shard_end_; own_ = own_.subspan(1)) {
      writer_.cut();
      shard_end_ += own_.front().samples;
    }
    ++number_;
    const Schema& kept = config_->schema;
    if (schema.size() == kept.size()) return writer_.append(row);
    stored_.resize(schema.size());
    split_sample(schema, row, stored_);
    values_.clear();
    for (const Column& column : kept)
      values_.emplace_back(Encoded{stored_[*schema.find(column.name)]});
    writer_.append(encoder_.encode(values_));
  }

  std::vector<ShardEntry> finish() { return in_hidden_folder(writer_.take_all()); }

 private:
  std::span<const ShardEntry> own_;
  std::uint64_t number_, shard_end_ = 0;
  std::shared_ptr<const ShardConfig> config_;
  SampleEncoder encoder_{config_->schema};
  std::vector<Bytes> stored_;
  std::vector<Value> values_;
  ShardWriter writer_;
};

void copy_in_order(const Store& store, const RowSource& rows, SampleRange range, GroupWriter& out) {
  if (rows.samples() != range.end - range.begin) {
    throw InvalidArgument(
        cat(store.url(), ": the files have ", rows.samples(), " rows, but ",
            range.end - range.begin, range.begin == 0 ? "" : " appended",
            " samples need one. Nothing was added. Use --on COLUMN (on=) to join ",
            "the rows on a key"));
  }
  const auto scanner = rows.scan();
  while (const auto group = scanner->next()) {
    for (std::size_t i = 0; i < group->size(); ++i)
      out.add(rows.schema_of(*group->shard), (*group)[i]);
  }
}

void copy_joined(const Join& join, const RowSource& rows, const fs::path& folder,
                 GroupWriter& out) {
  const Dataset stored(folder, {.world_size = 1});
  const ShardEntry& first = rows.shards().front();
  const std::size_t at_once =
      std::min<std::uint64_t>(kBytesAtOnce * first.samples / first.raw.bytes + 1, 1 << 16);
  join.for_each_stretch([&](std::span<const std::uint64_t> numbers) {
    for (std::size_t at = 0; at < numbers.size(); at += at_once) {
      const auto some = numbers.subspan(at, std::min(at_once, numbers.size() - at));
      for (const Sample& row : stored.take(some)) out.add(row.schema(), row.bytes());
    }
  });
}

}  // namespace

AddColumnsResult add_columns_from_files(const Location& dataset,
                                        const std::vector<std::string>& inputs,
                                        const ColumnFilesOptions& given) {
  const auto store = dataset.open(given.storage);
  const ColumnFilesOptions options = with_input_storage(given, *store, inputs);
  IndexSnapshot snapshot = load_existing(*store);
  const Index index = snapshot.index;
  check_index_writable(*store, index);
  if (const RevisionName name{options.revision, options.tag};
      !keeps_numbers(index, version_of(*store, index, name).lineage)) {
    throw Conflict(cat(store->url(), ": the samples have had other numbers since ", name.describe(),
                       ". Nothing was added. Use --on COLUMN (on=) to join the rows on a key"));
  }
  if (options.on) select_columns(Schema(all_columns(index)), {&*options.on, 1});
  group_options({{"any", "int"}}, options.compression);
  store->check_writable(false);

  const TemporaryFolder temporary;
  const fs::path folder = temporary.path() / "rows";
  const Columns found =
      without_key(ingest_rows(folder, inputs, options.columns, options), options.on);
  const Columns columns = as_added_before(index, found);
  const GroupEdit edit = plan_group(*store, index, columns, kJob);
  if (!edit.group.empty() && edit.samples.begin == edit.samples.end) {
    throw AlreadyExists(cat(store->url(), ": the column ", quote(columns.begin()->first),
                            " exists already, and every sample has it. To make it anew, remove it "
                            "first with `mds add-columns --remove`"));
  }
  if (columns != found) ingest_rows(folder, inputs, columns, options);

  const RowQuery by_key{.key = options.on, .key_setting = "on"};
  const RowSource rows = RowSource::open(Location(folder).open(), {}, by_key);
  GroupWriter out(store, index, edit, group_options(columns, options.compression, index.shards));
  std::uint64_t unused_rows = 0;
  if (options.on) {
    const RowSource samples(store, {index, index.samples()}, by_key);
    if (samples.samples() < index.samples()) throw InvalidArgument(samples.coverage().lag);
    const Join join(samples, rows, edit.samples);
    copy_joined(join, rows, folder, out);
    unused_rows = join.unused_rows();
  } else {
    copy_in_order(*store, rows, edit.samples, out);
  }
  const std::vector<ShardEntry> shards = out.finish();
  const std::vector<std::string> files = files_of(shards);
  AddColumnsResult result =
      commit_group(*store, std::move(snapshot), edit, shards, [&](const Index& current) {
        check_not_collected(*store, current, index.state.gc_revision, files);
      });
  result.unused_rows = unused_rows;
  return result;
}

}  // namespace mdsio
