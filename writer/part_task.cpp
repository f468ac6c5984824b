#include "writer/part_task.h"

#include <algorithm>

#include "base/text.h"
#include "writer/dataset_writer.h"

namespace mdsio {

PartTask::PartTask(std::string_view plan_text, std::uint64_t partition, const PartOptions& part) {
  WritePlan plan = parse_plan(plan_text);
  receipt_ = {std::move(plan.write), partition};
  options_ = std::move(plan.options);
  options_.storage = part.storage;
  const Schema own(part.columns);
  if (options_.columns.empty()) {
    options_.columns = receipt_.columns = part.columns;
  } else if (const Schema planned(options_.columns); own.size() != 0 && own != planned) {
    throw InvalidArgument(cat("the columns of partition ", partition, " differ from the write's (",
                              planned.describe(), "): ", planned.describe_difference(own)));
  }
}

std::unique_ptr<WriterHandle> PartTask::open_writer(const Location& out) {
  const auto add_to_receipt = [&receipt = receipt_, self = shared_from_this()](
                                  std::vector<ShardEntry> shards,
                                  std::span<const CommitHook> hooks) {
    // A task's only hooks are those of Writer::count(), so only counters need to be kept.
    IndexEdit edit;
    edit.index.state.report.counters = receipt.counters;
    for (const CommitHook& hook : hooks) hook(edit);
    receipt.counters = std::move(edit.index.state.report.counters);
    std::ranges::move(shards, std::back_inserter(receipt.shards));
  };
  return std::make_unique<WriterHandle>(
      options_, AppendTransaction(out, options_, receipt_.partition, add_to_receipt));
}

PartWriter::PartWriter(const Location& out, std::string_view plan, std::uint64_t partition,
                       const PartOptions& options)
    : PartWriter(out, std::make_shared<PartTask>(plan, partition, options)) {}

PartWriter::PartWriter(const Location& out, std::shared_ptr<PartTask> task)
    : Writer(task->open_writer(out)), task_(std::move(task)) {}

std::string PartWriter::finish() {
  Writer::finish();
  return task_->receipt();
}

std::string empty_receipt(std::string_view plan, std::uint64_t partition) {
  return to_text(Receipt{parse_plan(plan).write, partition});
}

}  // namespace mdsio
