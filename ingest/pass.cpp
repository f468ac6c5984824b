#include "ingest/pass.h"

#include <algorithm>

#include "base/text.h"
#include "index/names.h"
#include "ingest/archive.h"
#include "ingest/file_names.h"
#include "ingest/json_field.h"
#include "ingest/row_reader.h"

namespace mdsio::records {

Pass::Pass(std::span<const Input> inputs, const InputOptions& options, bool inferring)
    : options_(options), progress_{.inferring = inferring} {
  if (std::ranges::any_of(inputs, &Input::is_pipe)) return;
  for (const Input& input : inputs) progress_.total_bytes += input.size();
}

Pass::Outcome Pass::read(Input& input, const RowGroupSink& sink) {
  const bool is_auto = options_.format == InputFormat::kAuto;
  const NamedAs named = named_as(input.name());
  // A file that was only found in a folder, and is not named as data, counts as data only if its
  // content looks like it.
  const bool is_doubtful = input.in_folder() && is_auto && options_.include.empty() &&
                           !is_records(named) && named != NamedAs::kArchive;
  progress_.bytes = finished_bytes_;
  try {
    if (options_.format == InputFormat::kFile || (is_auto && named == NamedAs::kImage)) {
      return read_whole(input, sink);
    }
    return read_records(input, !is_doubtful, sink);
  } catch (const IsTable&) {
    return {Outcome::Kind::kTable};
  } catch (const IsArchive&) {
    if (is_doubtful) return {Outcome::Kind::kPassedOver, {}, "a tar that is not named .tar"};
  } catch (const NotRecords& error) {
    if (!is_doubtful) throw;
    return {Outcome::Kind::kPassedOver,
            {},
            error.cause().substr(0, error.cause().find_first_of("\n\""))};
  } catch (const NotFound&) {
    if (!input.in_folder() || progress_.bytes != finished_bytes_) throw;
    return {Outcome::Kind::kGone, {}, "gone since the folder was listed"};
  }
  return read_as_archive(input, sink);
}

Pass::Outcome Pass::read_records(Input& input, bool allow_text, const RowGroupSink& sink) {
  std::uint64_t rows = 0;
  std::optional<std::string> list;
  const auto on_group = [&](RowGroup& group) {
    const bool is_json = group.syntax == Syntax::kJsonLines || group.syntax == Syntax::kJsonValues;
    if (is_json && !options_.field.empty())
      return expand_field(group, options_.field, input.name(), sink);
    rows += group.rows.size();
    if (is_json && rows == 1 && !holds_many_rows(input.name()))
      list = find_list_of_rows(group[group.rows[0]]);
    sink(group);
  };
  RowReader reader(input.name(), options_.format, allow_text, on_group, options_.csv);
  const Ending ending = input.read([&](Bytes bytes) {
    progress_.bytes += bytes.size();
    reader.write(bytes);
    count(0);
  });
  Outcome outcome{.unread = reader.finish(ending)};
  outcome.notes = reader.notes();
  if (rows == 1 && list) {
    outcome.notes.push_back(
        cat(input.name(), ": the whole document is one sample. For one sample from each item ",
            "of its list, use --field ", shell_word(*list)));
  }
  return outcome;
}

Pass::Outcome Pass::read_as_archive(Input& input, const RowGroupSink& sink) {
  const auto on_progress = [&](std::uint64_t bytes) {
    progress_.bytes = finished_bytes_ + bytes;
    count(0);
  };
  const std::string note =
      read_archive({input.name(), input.local_file(), progress_.inferring, on_progress}, sink);
  return {.notes = note.empty() ? std::vector<std::string>() : std::vector{note}};
}

Pass::Outcome Pass::read_whole(Input& input, const RowGroupSink& sink) {
  using Type = RowField::Type;
  const bool is_image = options_.format != InputFormat::kFile;
  const auto refuse_size = [&] {
    throw InvalidArgument(
        cat(input.name(), ": the file is larger than the limit of 1 GiB for a sample"));
  };
  if (input.size() > kMaxRowBytes) refuse_size();
  Buffer bytes;
  const auto take = [&](Bytes more) {
    if (bytes.size() + more.size() > kMaxRowBytes) refuse_size();
    bytes.append(more);
    progress_.bytes += more.size();
  };
  if (!progress_.inferring && input.read(take) == Ending::kGrowing) {
    return {.unread = cat(input.name(), ": the file is growing, so it is left unread")};
  }
  RowGroupBuilder row(Syntax::kFields, sink);
  append_field(row.text(), {Type::kText, "path", input.key()});
  const std::string_view folder = basename_of(folder_of(input.key()));
  if (is_image && !folder.empty() && folder.find('=') == folder.npos) {
    append_field(row.text(), {Type::kText, "label", folder});
  }
  const Type type = is_image ? image_type_of(suffix_of(input.name())).value() : Type::kBytes;
  append_field(row.text(), {type, is_image ? "image" : "data", bytes.view()});
  row.end_row(1);
  row.flush();
  return {};
}

void Pass::count(std::uint64_t rows) {
  progress_.rows += rows;
  if (options_.on_progress) options_.on_progress(progress_);
}

void Pass::leave(Input& input) {
  input.release();
  finished_bytes_ = input.is_pipe() ? progress_.bytes : finished_bytes_ + input.size();
  progress_.bytes = finished_bytes_;
  count(0);
}

}  // namespace mdsio::records
