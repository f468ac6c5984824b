#include "ingest/infer.h"

#include <algorithm>

#include <mdsio/warning.h>

#include "base/text.h"
#include "format/widen.h"
#include "ingest/pass.h"
#include "ingest/row_reader.h"
#include "ingest/schema_inference.h"
#include "ingest/table.h"

namespace mdsio::records {
namespace {

// How much of a pipe is used for inference. It is kept on disk until it is read again.
constexpr std::uint64_t kPipeRows = 100'000;
constexpr std::uint64_t kPipeBytes = 64 << 20;

struct InferTask {
  InferTask(const IngestOptions& options, const ColumnRules& base)
      : inference(options.writer.columns, base), reject(options.reject) {}

  InferTask* run() {
    error.reset();
    for (const Row& row : group.rows) {
      try {
        inference.add_row(group[row], group.syntax);
      } catch (const BadRow& bad) {
        const bool stops = !reject || !bad.can_pass(group);
        if (!error || stops) error.emplace(bad, row);
        if (stops) break;
      }
    }
    return this;
  }

  RowGroup group;
  SchemaInference inference;
  bool reject;
  std::optional<std::pair<BadRow, Row>> error;
};

bool is_binary(const std::string& encoding) {
  return encoding == "bytes" || encoding == "jpeg" || encoding == "png";
}

// For a new column, from two inputs. Unlike widen(), it holds every value of both exactly.
std::string common_encoding(const std::string& a, const std::string& b) {
  if (a == b) return a;
  if (is_binary(a) && is_binary(b)) return widen(a, b).value();
  const Encoding x = Encoding::parse(a);
  const Encoding y = Encoding::parse(b);
  const bool arrays = x.kind == Encoding::Kind::kArray;
  if (!x.dtype || !y.dtype || arrays != (y.kind == Encoding::Kind::kArray)) return "json";
  const auto fits = [](DType type, DType wide) {
    return type == wide ||
           (is_float(wide) ? size_of(type) < 8 : !is_float(type) && type != DType::kUInt64);
  };
  for (const DType wide : {*x.dtype == *y.dtype ? *x.dtype : DType::kInt64, DType::kFloat64}) {
    if (*x.dtype != *y.dtype && !(fits(*x.dtype, wide) && fits(*y.dtype, wide))) continue;
    return arrays                  ? cat("ndarray:", name_of(wide))
           : wide == DType::kInt64 ? "int"
                                   : std::string(name_of(wide));
  }
  return "json";
}

class InferencePass {
 public:
  InferencePass(std::span<Input> inputs, const IngestOptions& options, const ColumnRules& base)
      : options_(options), base_(base), pass_(inputs, options.input, true) {}

  void add(Input& input) {
    input_ = &input;
    rows_ = pipe_bytes_ = 0;
    try {
      read(input);
    } catch (const Interrupted&) {
      throw;
    } catch (const Error&) {
      if (!options_.reject) throw;
      input.failure = std::current_exception();
      pool_.drop_all();
    }
    if (rows_ > 0) add_partition(input);
    pass_.leave(input);
  }

  Columns finish(ColumnRules::Names* text_keys) {
    SchemaInference inference(options_.writer.columns, base_);
    for (const InferTask& task : pool_.tasks()) inference.add(task.inference);
    for (const std::string& warning : inference.surprises()) warn(warning);
    if (text_keys != nullptr) {
      inference.find_text_keys(*text_keys);
      partitions_.find_text_keys(*text_keys);
    }
    if (inference.rows() > 0) sources_.push_back(inference.columns());
    // Text files decide the columns only if there are no records. Otherwise a stray text file could
    // turn a column into json.
    if (has_text_ && std::ranges::all_of(sources_, &Columns::empty)) sources_ = {text_.columns()};
    if (sources_.empty() && (first_error_.empty() || base_.schema.size() > 0)) return {};
    Columns columns = merge_sources();
    for (const auto& [name, encoding] : options_.writer.columns) {
      if (!encoding.empty()) columns[name] = encoding;
      if (columns.contains(name) || base_.schema.find(name)) continue;
      throw InvalidArgument(cat("no row has the key ", quote(name), ", so its type is not known"));
    }
    if (columns.empty() && base_.schema.size() == 0) {
      throw InvalidArgument(cat("no row has a key, so there are no columns",
                                first_error_.empty() ? "" : ". The first bad row is at ",
                                first_error_));
    }
    return columns;
  }

 private:
  void read(Input& input) {
    try {
      const auto outcome = pass_.read(input, [this](RowGroup& group) { submit(group); });
      if (outcome.kind == Pass::Outcome::Kind::kTable) {
        Table table(input, options_.input);
        auto columns = table.infer(options_.writer.columns, base_);
        if (columns && std::ranges::count(sources_, *columns) == 0) sources_.push_back(*columns);
        if (columns) rows_ = 1;
        for (const std::string& name : table.columns_with_base64()) with_base64_.insert(name);
      }
    } catch (const Enough&) {
      // Ignored: the rest is read when it is written.
    }
    pool_.finish_all();
  }

  void submit(RowGroup& group) {
    if (group.syntax == Syntax::kText) {
      if (!std::exchange(has_text_, true)) text_.add_row("text", Syntax::kText);
      rows_ = 1;
      throw Enough();
    }
    const auto is_enough = [&] {
      return input_->is_pipe() && (rows_ == kPipeRows || pipe_bytes_ >= kPipeBytes);
    };
    for (std::size_t i = 0; i < group.rows.size(); ++i) {
      pipe_bytes_ += group.rows[i].size;
      ++rows_;
      if (is_enough()) group.rows.resize(i + 1);
    }
    pool_.start(pool_.acquire(options_, base_), group);
    if (is_enough()) throw Enough();
  }

  void take(const InferTask& task) {
    pass_.count(task.group.rows.size());
    if (!task.error) return;
    const auto& [error, row] = *task.error;
    error.throw_if_fatal(options_.reject, input_->name(), task.group, row);
    if (first_error_.empty()) first_error_ = error.describe(input_->name(), task.group, row);
  }

  void add_partition(const Input& input) {
    try {
      partitions_.add_row(input.partition(), Syntax::kFields);
    } catch (const BadRow&) {  // Ignored: it is reported for the input's rows.
    }
  }

  // A column that some input lacks must hold null.
  Columns merge_sources() {
    Columns columns = partitions_.columns();
    const Columns from_folders = columns;
    const auto add = [&](const std::string& name, const std::string& encoding) {
      std::string& known = columns.try_emplace(name, encoding).first->second;
      const bool was_binary = is_binary(known);
      known = base_.schema.find(name) ? widen(known, encoding).value_or(known)
                                      : common_encoding(known, encoding);
      if (was_binary && known == "json") with_base64_.insert(name);
    };
    for (const Columns& source : sources_) {
      for (const auto& [name, encoding] : source) add(name, encoding);
    }
    for (const auto& [name, encoding] : columns) {
      const auto has_it = [&name = name](const Columns& source) { return source.contains(name); };
      if (!from_folders.contains(name) && !std::ranges::all_of(sources_, has_it)) add(name, "json");
    }
    for (const std::string& name : with_base64_) {
      const auto declared = options_.writer.columns.find(name);
      if (declared == options_.writer.columns.end() || declared->second.empty())
        warn(base64_warning(name));
    }
    for (const Column& column : base_.schema) {
      if (column.encoding.kind == Encoding::Kind::kJson) columns[column.name] = "json";
    }
    return columns;
  }

  const IngestOptions& options_;
  const ColumnRules& base_;
  Pass pass_;
  Input* input_ = nullptr;
  std::uint64_t rows_ = 0;  // Of that input.
  std::uint64_t pipe_bytes_ = 0;
  bool has_text_ = false;
  std::string first_error_;
  std::vector<Columns> sources_;  // Those of each kind of table, and of all other rows.
  std::set<std::string> with_base64_;
  SchemaInference text_{options_.writer.columns, base_};
  SchemaInference partitions_{options_.writer.columns, base_};  // Has one row for each input.
  TaskPool<InferTask> pool_{[this](InferTask& task) { take(task); }};
};

}  // namespace

Columns infer_columns(std::span<Input> inputs, const IngestOptions& options,
                      const ColumnRules& base, ColumnRules::Names* text_keys) {
  InferencePass pass(inputs, options, base);
  for (Input& input : inputs) pass.add(input);
  return pass.finish(text_keys);
}

}  // namespace mdsio::records
