#include <algorithm>

#include <mdsio/distributed.h>

#include "base/executor.h"
#include "base/random.h"
#include "base/text.h"
#include "format/layout.h"
#include "store/access.h"
#include "writer/append_transaction.h"
#include "writer/messages.h"

namespace mdsio {
namespace {

// The cursor that a finished write leaves in its job. It shows that the write is done even if it
// had no samples, and that the job is not a single Writer's.
constexpr std::string_view kDone = "distributed write: done";

WritePlan make_plan(const WriterOptions& options, const ShardWriterOptions& shards) {
  const ShardConfig& config = *shards.config;
  WritePlan plan{random_token(16), options};
  plan.options.piece_size = shards.piece_size;
  plan.options.columns = config.schema.to_columns();
  plan.options.compression = config.compression;
  plan.options.hashes = config.hashes;
  plan.options.size_limit = config.size_limit.value_or(0);
  // The default grows with the cores, which is too much where many tasks share a node.
  if (options.max_workers == 0) plan.options.max_workers = 2;
  return plan;
}

}  // namespace

class DistributedWrite::Impl {
 public:
  Impl(const Location& out, const WriterOptions& options)
      : transaction_(out, options, false), plan_(make_plan(options, transaction_.shard_options())) {
    if (!is_done() && transaction_.job() != Job()) {
      refuse(cat("the job ", quote(options.job), " belongs to a single writer. Use another name"));
    }
    // The tasks store the columns sorted, whatever order the last shard has.
    transaction_.set_columns(Schema(plan_.options.columns));
  }

  bool is_done() const { return transaction_.job().cursor == kDone; }
  const WritePlan& plan() const { return plan_; }

  std::uint64_t commit(std::span<const std::string> texts, std::uint64_t partitions) {
    if (is_done()) return 0;
    if (tried_) refuse("commit() was already called. Begin a new write");
    std::vector<Receipt> receipts = choose_receipts(texts, partitions);
    if (plan_.options.columns.empty()) transaction_.set_columns(agree_on_columns(receipts));
    std::vector<ShardEntry> shards;
    Report counted;
    for (Receipt& receipt : receipts) {
      counted.add_counts({.counters = std::move(receipt.counters)});
      for (ShardEntry& shard : receipt.shards) {
        shard.config = transaction_.shard_options().config;
        check_entry(shard, receipt.partition);
        shards.push_back(std::move(shard));
      }
    }
    check_stored(shards);
    tried_ = true;
    std::vector<CommitHook> hooks;
    if (!counted.counters.empty()) {
      hooks.emplace_back([&](IndexEdit& edit) { edit.index.state.report.add_counts(counted); });
    }
    std::optional<std::string> cursor;
    if (!plan_.options.job.empty()) cursor = kDone;
    return transaction_.publish(std::move(shards), hooks, cursor);
  }

 private:
  [[noreturn]] void refuse(std::string_view why) const {
    throw InvalidArgument(cat(transaction_.store()->url(), ": ", why));
  }

  // Parses the receipts, and returns the first one of each partition, in order.
  std::vector<Receipt> choose_receipts(std::span<const std::string> texts,
                                       std::uint64_t partitions) const {
    std::vector<Receipt> receipts(texts.size());
    parallel_for(texts.size(), default_threads(),
                 [&](std::size_t i) { receipts[i] = parse_receipt(texts[i]); });
    for (const Receipt& receipt : receipts) {
      if (receipt.write != plan_.write) {
        refuse(cat("the receipt for partition ", receipt.partition, " is of another write"));
      }
      if (receipt.partition >= partitions) {
        refuse(cat("there is a receipt for partition ", receipt.partition, ", but only ",
                   partitions, " partitions, counted from 0"));
      }
    }
    std::ranges::stable_sort(receipts, {}, &Receipt::partition);
    receipts.erase(std::ranges::unique(receipts, {}, &Receipt::partition).begin(), receipts.end());
    if (receipts.size() == partitions) return receipts;
    std::uint64_t missing = 0;
    while (missing < receipts.size() && receipts[missing].partition == missing) ++missing;
    refuse(cat(partitions - receipts.size(), " of ", partitions,
               " partitions have no receipt, the first being ", missing,
               ". Nothing was published"));
  }

  Schema agree_on_columns(std::span<const Receipt> receipts) const {
    const Receipt* first = nullptr;
    for (const Receipt& receipt : receipts) {
      if (receipt.shards.empty()) continue;
      if (first == nullptr) first = &receipt;
      if (receipt.columns.empty()) refuse("a receipt names no columns");
      if (receipt.columns == first->columns) continue;
      refuse(cat("the columns of partition ", receipt.partition, " differ from those of partition ",
                 first->partition, ": ",
                 Schema(first->columns).describe_difference(Schema(receipt.columns)),
                 ". Give the columns to the driver"));
    }
    return first != nullptr ? Schema(first->columns) : Schema();
  }

  // Refuses an entry that would make the index unreadable.
  void check_entry(const ShardEntry& shard, std::uint64_t partition) const {
    if (shard.raw.bytes > kMaxShardBytes || shard.samples > kMaxShardBytes ||
        offset_position(shard.samples + 1) > shard.raw.bytes ||
        shard.zip.has_value() == shard.config->compression.empty()) {
      refuse(cat("the receipt for partition ", partition, " is damaged"));
    }
  }

  // Without this check, a folder that the nodes do not share would give an index of missing files.
  void check_stored(std::span<const ShardEntry> shards) const {
    Store& store = *transaction_.store();
    std::vector<std::string> files;
    for (const ShardEntry& shard : shards) files.push_back(shard.file().basename);
    const auto infos = stat_all(store, files);
    for (std::size_t i = 0; i < files.size(); ++i) {
      if (infos[i] && infos[i]->size == shards[i].file().bytes) continue;
      throw NotFound(cat(store.url(files[i]), ": a task stored this shard, but it is ",
                         infos[i] ? "of another size" : "not there",
                         ". All nodes must see the same folder, and gc must leave a running write "
                         "alone. Nothing was published"));
    }
  }

  AppendTransaction transaction_;
  WritePlan plan_;
  bool tried_ = false;
};

DistributedWrite::DistributedWrite(const Location& out, const WriterOptions& options)
    : impl_(std::make_unique<Impl>(out, options)) {}
DistributedWrite::DistributedWrite(DistributedWrite&&) noexcept = default;
DistributedWrite& DistributedWrite::operator=(DistributedWrite&&) noexcept = default;
DistributedWrite::~DistributedWrite() = default;

bool DistributedWrite::is_done() const { return impl_->is_done(); }
Columns DistributedWrite::columns() const { return impl_->plan().options.columns; }
std::string DistributedWrite::plan() const { return to_text(impl_->plan()); }

std::uint64_t DistributedWrite::commit(std::span<const std::string> receipts,
                                       std::uint64_t partitions) {
  return impl_->commit(receipts, partitions);
}

}  // namespace mdsio
