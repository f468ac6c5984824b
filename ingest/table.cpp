#include "ingest/table.h"

#include <algorithm>

#include "base/text.h"
#include "base/wait.h"
#include "format/image_file.h"
#include "format/widen.h"
#include "ingest/table_encoder.h"
#include "writer/arrow/columns.h"

namespace mdsio::records {
namespace {

// What the values of one field need of their column.
class FieldSurvey {
 public:
  FieldSurvey(const TableField& field, const ColumnRules& base)
      : field_(field), is_inferred_(base.inferred.contains(field.name)) {
    if (const auto column = base.schema.find(field.name)) base_ = &base.schema[*column].encoding;
    const ArrowType& item = field.type->values().innermost();
    may_outgrow_ = base_ != nullptr && base_->dtype && item.kind == ArrowType::Kind::kNumber &&
                   item.dtype != base_->dtype;
    are_images_ = are_pngs_ = field.inner_place && field.type->kind == ArrowType::Kind::kBinary;
  }

  const std::string& name() const { return field_.name; }

  // `with_nulls` is what find_nulls() has found in the table's own fields.
  void add(const ArrowType& record, const ArrowArray& batch,
           const std::set<std::string>& with_nulls) {
    if (!field_.inner_place) has_nulls_ = with_nulls.contains(field_.name);
    for (std::int64_t row = 0;
         row < batch.length && (field_.inner_place || (may_outgrow_ && !outgrows_)); ++row) {
      try {
        const auto cell = field_.cell(record, batch, row);
        has_nulls_ |= !cell;
        if (cell && may_outgrow_) outgrows_ |= !holds_numbers(*base_->dtype, *cell, is_inferred_);
        are_images_ = are_images_ && cell && is_image_file(cell->bytes());
        are_pngs_ = are_pngs_ && are_images_ && cell->bytes().starts_with("\x89PNG");
      } catch (const UnfitValue&) {  // Ignored: the row is refused when it is converted.
      }
    }
  }

  std::string encoding() const {
    std::string own = arrow_encoding(*field_.type, /*allows_base64=*/true);
    if (are_images_) own = are_pngs_ ? "png" : "jpeg";
    if (has_nulls_) own = "json";
    if (base_ == nullptr) return own;
    const std::string base = base_->to_string();
    return has_nulls_ || outgrows_ ? widen(base, own).value_or(base) : base;
  }

  bool needs_base64() const {
    return base_ == nullptr && has_nulls_ && field_.type->values().kind == ArrowType::Kind::kBinary;
  }

 private:
  const TableField& field_;
  const Encoding* base_ = nullptr;
  bool is_inferred_;
  bool may_outgrow_ = false, outgrows_ = false, has_nulls_ = false, are_images_ = false,
       are_pngs_ = false;
};

}  // namespace

template <class Work>
auto Table::with_input_name(Work work) const {
  try {
    return work();
  } catch (const Interrupted&) {
    throw;
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(cat(name_, ": ", error.what()));
  } catch (const Error& error) {
    throw CorruptData(cat(name_, ": ", error.what()));
  }
}

Table::Table(Input& input, const InputOptions& options) : name_(input.name()) {
  if (!options.read_table) {
    throw InvalidArgument(cat(name_,
                              ": Parquet and Arrow files are read through pyarrow.\nUse the `mds` "
                              "of the Python package (python -m mdsio), with pyarrow installed."));
  }
  const std::string path = input.local_file();
  with_input_name([&] {
    options.read_table(path, *stream_.get());
    record_ = parse_record_type(*read_schema(*stream_.get()));
  });
  fields_ = TableField::all_of(record_);
}

std::optional<Columns> Table::infer(const Columns& wanted, const ColumnRules& base) {
  return with_input_name([&]() -> std::optional<Columns> {
    Columns columns;
    std::vector<FieldSurvey> surveys;
    for (const TableField& field : fields_) {
      const auto declared = wanted.find(field.name);
      if (wanted.empty() ? field.is_pandas_index() && !base.schema.find(field.name)
                         : declared == wanted.end())
        continue;
      if (wanted.empty() || declared->second.empty()) {
        surveys.emplace_back(field, base);
      } else {
        columns.insert(*declared);
      }
    }
    std::set<std::string> with_nulls;
    std::uint64_t rows = 0;
    while (const auto batch = read_next(*stream_.get())) {
      check_interrupt();
      find_nulls(record_, **batch, with_nulls);
      for (FieldSurvey& survey : surveys) survey.add(record_, **batch, with_nulls);
      rows += (*batch)->length;
    }
    if (rows == 0) return std::nullopt;
    for (const FieldSurvey& survey : surveys) {
      columns[survey.name()] = survey.encoding();
      if (survey.needs_base64()) with_base64_.push_back(survey.name());
    }
    return columns;
  });
}

void Table::read(const ColumnRules& rules, Bytes partition, const RowGroupSink& sink) {
  // Made at the first row, so that an empty file may have any fields.
  std::optional<TableEncoder> encoder;
  while (const auto batch = with_input_name([&] { return read_next(*stream_.get()); })) {
    check_interrupt();
    if ((*batch)->length == 0) continue;
    with_input_name([&] {
      check_array(record_, **batch);
      if (!encoder) encoder.emplace(name_, record_, fields_, rules, partition, sink);
    });
    encoder->add(**batch);
  }
  if (encoder) encoder->finish();
}

bool Table::has_field(std::string_view name) const {
  return std::ranges::count(fields_, name, &TableField::name) != 0;
}

bool Table::has_more_than(const Schema& schema) const {
  return std::ranges::any_of(fields_,
                             [&](const TableField& field) { return !schema.find(field.name); });
}

}  // namespace mdsio::records
