#include "ingest/pass.h"

#include "ingest/row_reader.h"
#include "ingest/sniff.h"

namespace mdsio::records {

Pass::Pass(const Inputs& inputs, const InputOptions& options, bool inferring)
    : options_(options), progress_{.inferring = inferring, .total_bytes = inputs.total_bytes()} {}

Pass::Outcome Pass::read(Input& input, const RowGroupSink& sink) {
  // Nobody named such a file, and its name says nothing, so only its content can make it data.
  const bool doubtful =
      input.in_folder() && options_.format == InputFormat::kAuto && !has_data_suffix(input.name());
  RowReader reader(input.name(), options_.format, !doubtful, sink);
  progress_.bytes = bytes_left_behind_;
  try {
    const Ending ending = input.read([&](Bytes bytes) {
      progress_.bytes += bytes.size();
      reader.write(bytes);
      count(0);
    });
    return {.unread = reader.finish(ending)};
  } catch (const IsTable&) {
    return {Outcome::Kind::kTable};
  } catch (const NotRecords&) {
    if (!doubtful) throw;
    return {Outcome::Kind::kForeign};
  } catch (const NotFound&) {
    if (!input.in_folder() || progress_.bytes != bytes_left_behind_) throw;
    return {Outcome::Kind::kGone};
  }
}

void Pass::count(std::uint64_t rows) {
  progress_.rows += rows;
  if (options_.on_progress) options_.on_progress(progress_);
}

void Pass::leave(const Input& input) {
  bytes_left_behind_ = input.is_pipe() ? progress_.bytes : bytes_left_behind_ + input.size();
  progress_.bytes = bytes_left_behind_;
  count(0);
}

}  // namespace mdsio::records
