#include "maintain/columns/column_work.h"

namespace mdsio {
namespace {

class RowWriter : public Writer {
 public:
  explicit RowWriter(std::unique_ptr<WriterHandle> handle) : Writer(std::move(handle)) {}
};

}  // namespace

ColumnJob::ColumnJob(const Location& dataset, const ColumnJobOptions& options)
    : work_(std::make_shared<const ColumnWork>(dataset, options)) {}

ColumnJob ColumnJob::from_plan(const Location& dataset, std::string_view plan,
                               const StorageOptions& storage) {
  return ColumnJob(std::make_shared<const ColumnWork>(dataset, plan, storage));
}

std::string ColumnJob::plan() const { return work_->plan(); }
SampleRange ColumnJob::samples() const { return work_->samples(); }
std::vector<SampleRange> ColumnJob::parts() const { return work_->parts(); }
AddColumnsResult ColumnJob::commit() const { return work_->commit(); }

void ColumnJob::run(SampleRange part, const ColumnFunction& function) const {
  ColumnPart attempt(work_, part);
  std::unique_ptr<WriterHandle> handle = attempt.open_writer();
  DatasetWriter& writer = handle->get();
  RowWriter out(std::move(handle));
  while (const std::optional<Batch> batch = attempt.next(writer)) function(*batch, out);
}

AddColumnsResult add_columns(const Location& dataset, const ColumnJobOptions& options,
                             const ColumnFunction& function) {
  const ColumnJob job(dataset, options);
  const std::vector<SampleRange> parts = job.parts();
  parallel_for(parts.size(), default_threads(),
               [&](std::size_t i) { job.run(parts[i], function); });
  return job.commit();
}

}  // namespace mdsio
