#include "maintain/columns/column_work.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "format/hash.h"
#include "index/column_groups.h"
#include "index/names.h"
#include "maintain/columns/receipts.h"
#include "reader/cache/shard_cache.h"
#include "reader/order/keyed.h"
#include "reader/order/mix.h"
#include "reader/order/settings.h"
#include "store/access.h"

namespace mdsio {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t kPlanVersion = 1;
// A small job is cut into about so many parts, for the cores to share, but into none much smaller
// than kLeastPartBytes.
constexpr std::uint64_t kEnoughParts = 64, kLeastPartBytes = 4 << 20, kMostPartBytes = 64 << 20;
constexpr std::uint64_t kMostBatchBytes = 16 << 20;
constexpr std::size_t kRemovingThreads = 16;

// The samples of one part, in order.
class InOrder final : public SampleSource {
 public:
  InOrder(std::vector<ShardRange> ranges, std::uint64_t first, std::uint64_t batch_size)
      : ranges_(std::move(ranges)), number_(first), batch_size_(batch_size) {}

  bool next_batch(std::vector<SampleRef>& refs) override {
    std::uint64_t size = 0;
    for (; size < batch_size_ && range_ < ranges_.size(); ++size) {
      const ShardRange& range = ranges_[range_];
      refs.push_back({number_++, range.shard, range.begin + taken_});
      if (range.begin + ++taken_ < range.end) continue;
      ++range_;
      taken_ = 0;
    }
    return size > 0;
  }
  ReadAhead read_ahead() override { return {.current = ranges_}; }

 private:
  const std::vector<ShardRange> ranges_;
  std::uint64_t number_, batch_size_;
  std::size_t range_ = 0;
  std::uint32_t taken_ = 0;
};

}  // namespace

ColumnWork::ColumnWork(const Location& dataset, const ColumnJobOptions& options)
    : store_(dataset.open(options.storage)),
      inputs_(options.inputs),
      compression_(options.compression),
      batch_size_(options.batch_size) {
  if (batch_size_ == 0) throw InvalidArgument("batch_size must be at least 1");
  if (find_invalid_utf8(options.name) != std::string::npos) {
    throw InvalidArgument(cat("the job name ", quote(options.name), " is not UTF-8"));
  }
  const Index index = load_existing(*store_).index;
  check_index_writable(*store_, index);
  edit_ = plan_group(*store_, index, options.columns, options.name);
  group_options(edit_.columns, compression_);
  for (const std::string& name : inputs_) {
    if (!edit_.columns.contains(name)) continue;
    throw InvalidArgument(cat("the column ", quote(name), " cannot be its own input"));
  }
  if (options.inputs.empty()) {
    for (const auto& [name, encoding] : all_columns(index)) {
      if (!edit_.columns.contains(name)) inputs_.push_back(name);
    }
  }
  store_->check_writable(false);
  revision_ = index.state.revision;
  gc_revision_ = index.state.gc_revision;
  open_inputs(revision_);
  const OpenStream& stream = snapshot_->streams().front();
  stream.coverage().warn();
  edit_.samples.end = std::max(edit_.samples.begin, stream.size());
}

ColumnWork::ColumnWork(const Location& dataset, std::string_view plan,
                       const StorageOptions& storage)
    : store_(dataset.open(storage)) {
  try {
    const Json json = Json::parse(plan);
    if (json.at("version") != kPlanVersion) {
      throw InvalidArgument(
          "the job's plan is of another version of mdsio; use one on all machines");
    }
    edit_ = {json.at("columns").get<Columns>(), json.at("job"), json.at("group"),
             json.at("lineage"), SampleRange{json.at("begin"), json.at("end")}};
    json.at("inputs").get_to(inputs_);
    json.at("compression").get_to(compression_);
    batch_size_ = std::max(json.at("batch_size").get<std::uint64_t>(), std::uint64_t{1});
    revision_ = json.at("revision");
    gc_revision_ = json.at("gc_revision");
  } catch (const Json::exception&) {
    throw InvalidArgument("the job's plan is damaged");
  }
  open_inputs(std::nullopt);
}

// Without a revision: from the newest index that has the planned samples.
void ColumnWork::open_inputs(const std::optional<std::uint64_t>& revision) {
  std::optional<OpenStream> stream = OpenStream({.remote = store_, .revision = revision}, inputs_);
  if (!revision) stream = stream->at({{edit_.lineage, edit_.samples.end}});
  if (!stream || stream->version().lineage != edit_.lineage) {
    throw Conflict(cat(store_->url(), ": the samples that the job was planned for are gone"));
  }
  for (const std::uint32_t size : stream->shard_sizes()) bounds_.push_back(bounds_.back() + size);
  snapshot_ = std::make_shared<const DatasetSnapshot>(std::vector{std::move(*stream)},
                                                      DatasetOptions{.columns = inputs_});
}

std::string ColumnWork::plan() const {
  const Json json = {
      {"version", kPlanVersion},   {"columns", edit_.columns}, {"job", edit_.job},
      {"group", edit_.group},      {"lineage", edit_.lineage}, {"begin", edit_.samples.begin},
      {"end", edit_.samples.end},  {"inputs", inputs_},        {"compression", compression_},
      {"batch_size", batch_size_}, {"revision", revision_},    {"gc_revision", gc_revision_}};
  return json.dump();
}

std::string ColumnWork::hash() const {
  return hash_hex(kDefaultHash, Json{edit_.columns, edit_.job, inputs_}.dump());
}

// Parts follow the dataset's shards, so that a group's shards do too: a shuffle then reads both at
// the same pace. Small shards share a part.
void ColumnWork::cut(SampleRange gap, std::vector<SampleRange>& parts) const {
  const ShardTable& table = snapshot_->reader()->cache()->table();
  const std::uint64_t fair_share = order::divide_up(samples().end - samples().begin, kEnoughParts);
  std::uint64_t open_bytes = kLeastPartBytes;  // Of the last part.
  while (gap.begin < gap.end) {
    const std::uint32_t shard = order::part_at(bounds_, gap.begin);
    const std::uint64_t each = std::max<std::uint64_t>(table.bytes_per_sample(shard), 1);
    const std::uint64_t left = std::min(gap.end, bounds_[shard + 1]) - gap.begin;
    const std::uint64_t most = std::clamp(fair_share, kLeastPartBytes / each + 1,
                                          (kMostPartBytes + kLeastPartBytes) / each + 1);
    const std::uint64_t size = order::divide_up(left, order::divide_up(left, most));
    if (open_bytes + size * each >= kLeastPartBytes) {
      parts.push_back({gap.begin, gap.begin});
      open_bytes = 0;
    }
    open_bytes += size * each;
    parts.back().end = gap.begin += size;
  }
}

std::vector<SampleRange> ColumnWork::parts() const {
  std::vector<SampleRange> parts;
  if (samples().begin == samples().end) return parts;
  const Index index = load_existing(*store_).index;
  std::uint64_t done = samples().begin;
  for (const PartReceipt& receipt : load_receipts(*store_, index, hash(), samples()).usable) {
    cut({done, receipt.first}, parts);
    done = receipt.end();
  }
  cut({done, samples().end}, parts);
  return parts;
}

AddColumnsResult ColumnWork::commit() const {
  IndexSnapshot snapshot = load_existing(*store_);
  const Receipts receipts = load_receipts(*store_, snapshot.index, hash(), samples());
  std::vector<ShardEntry> shards;
  std::uint64_t done = samples().begin;
  for (const PartReceipt& receipt : receipts.usable) {
    if (receipt.first != done) break;
    shards.insert(shards.end(), receipt.shards.begin(), receipt.shards.end());
    done = receipt.end();
  }
  const std::vector<std::string> files = files_of(shards);
  const std::uint64_t gc_revision = snapshot.index.state.gc_revision;
  const auto check_files = [&](const Index& index) {
    if (done == samples().end) return check_not_collected(*store_, index, gc_revision, files);
    throw InvalidArgument(
        cat(store_->url(), ": the part that begins with sample ", done,
            " has not been run, or gc has removed it. Nothing was added; run the ",
            "parts that are left, and commit again"));
  };
  AddColumnsResult result = commit_group(*store_, std::move(snapshot), edit_, shards, check_files);
  try {
    parallel_for(receipts.files.size(), store_->local_path({}) ? 1 : kRemovingThreads,
                 [&](std::size_t i) { store_->remove(receipts.files[i]); });
  } catch (const StoreError&) {
    // Ignored: the columns are committed, and gc removes the rest.
  }
  return result;
}

ColumnPart::ColumnPart(std::shared_ptr<const ColumnWork> work, SampleRange part)
    : work_(std::move(work)), part_(part) {
  const SampleRange all = work_->samples();
  if (part.begin < all.begin || part.end > all.end || part.begin >= part.end) {
    throw OutOfRange(cat("the job has the samples ", all.begin, ':', all.end, ", and ", part.begin,
                         ':', part.end, " is no part of those"));
  }
  const SampleReader& reader = *work_->snapshot_->reader();
  const std::vector<std::uint64_t>& bounds = work_->bounds_;
  std::vector<ShardRange> ranges;
  std::uint64_t bytes = 0;
  for (std::uint64_t at = part.begin; at < part.end;) {
    const std::uint32_t shard = order::part_at(bounds, at);
    const auto begin = static_cast<std::uint32_t>(at - bounds[shard]);
    at = std::min(part.end, bounds[shard + 1]);
    const auto end = static_cast<std::uint32_t>(at - bounds[shard]);
    ranges.push_back({shard, begin, end, end});
    bytes += (end - begin) * reader.cache()->table().bytes_per_sample(shard);
  }
  const std::uint64_t each = bytes / (part.end - part.begin) + 1;
  const std::uint64_t batch_size = std::min(work_->batch_size_, kMostBatchBytes / each + 1);
  // Nothing is read twice, so the epoch is said to be too large for the cache.
  const Footprint footprint{.least = bytes, .wanted = bytes, .total = order::kMaxEpochSize};
  reader_ = std::make_unique<EpochReader>(
      reader, std::make_unique<InOrder>(std::move(ranges), part.begin, batch_size),
      EpochReader::Output::kBatches, 1, footprint);
}

std::unique_ptr<WriterHandle> ColumnPart::open_writer() {
  const WriterOptions options = group_options(work_->edit_.columns, work_->compression_,
                                              *work_->snapshot_->streams().front().source().shards);
  const auto keep = [this](std::vector<ShardEntry> shards, std::span<const CommitHook> /*hooks*/) {
    std::ranges::move(in_hidden_folder(std::move(shards)), std::back_inserter(shards_));
  };
  return std::make_unique<WriterHandle>(
      options, AppendTransaction(substore(work_->store_, kHiddenFolder), options,
                                 order::part_at(work_->bounds_, part_.begin), keep));
}

std::optional<Batch> ColumnPart::next(DatasetWriter& writer) {
  if (writer.samples() != handed_out_) {
    const std::uint64_t before = handed_out_ - last_batch_;
    throw InvalidArgument(cat(work_->store_->url(), ": the function gave ",
                              writer.samples() - before, " rows for a batch of ", last_batch_,
                              " samples, from sample ", part_.begin + before,
                              " on. It must give one for each"));
  }
  if (std::optional<Batch> batch = reader_->next_batch()) {
    handed_out_ += last_batch_ = batch->size();
    return batch;
  }
  writer.finish(std::nullopt);
  blocking([&] {
    store_receipt(
        *work_->store_, work_->hash(),
        {work_->edit_.lineage, part_.begin, work_->revision_, work_->gc_revision_, shards_});
  });
  return std::nullopt;
}

}  // namespace mdsio
