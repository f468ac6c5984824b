#include "ingest/pass.h"

#include <algorithm>

#include "ingest/row_reader.h"
#include "ingest/sniff.h"

namespace mdsio::records {

Pass::Pass(const Inputs& inputs, const InputOptions& options, bool inferring)
    : options_(options), progress_{.inferring = inferring} {
  if (std::ranges::any_of(inputs.inputs, &Input::is_pipe)) return;
  for (const Input& input : inputs.inputs) progress_.total_bytes += input.size();
}

Pass::Outcome Pass::read(Input& input, const RowGroupSink& sink) {
  // A file that was only found in a folder, and has no data suffix, counts as data only if its
  // content looks like it.
  const bool doubtful =
      input.in_folder() && options_.format == InputFormat::kAuto && !has_data_suffix(input.name());
  RowReader reader(input.name(), options_.format, !doubtful, sink);
  progress_.bytes = finished_bytes_;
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
    if (!input.in_folder() || progress_.bytes != finished_bytes_) throw;
    return {Outcome::Kind::kGone};
  }
}

void Pass::count(std::uint64_t rows) {
  progress_.rows += rows;
  if (options_.on_progress) options_.on_progress(progress_);
}

void Pass::leave(const Input& input) {
  finished_bytes_ = input.is_pipe() ? progress_.bytes : finished_bytes_ + input.size();
  progress_.bytes = finished_bytes_;
  count(0);
}

}  // namespace mdsio::records
