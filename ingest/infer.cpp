#include "ingest/infer.h"

#include <mdsio/warning.h>

#include "base/text.h"
#include "ingest/pass.h"
#include "ingest/schema_inference.h"
#include "ingest/table.h"

namespace mdsio::records {
namespace {

// How much of a pipe is used for inference. It is kept on disk until it is read again.
constexpr std::uint64_t kPipeRows = 100'000;
constexpr std::uint64_t kPipeBytes = 64 << 20;

// Stops the reading of an input.
struct Enough : std::exception {};

struct InferTask {
  explicit InferTask(const IngestOptions& options)
      : inference(options.writer.columns), reject(options.reject) {}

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

// The narrowest encoding that holds the values of both `a` and `b`.
std::string widen(const std::string& a, const std::string& b) {
  if (a == b) return a;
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
  InferencePass(Inputs& inputs, const IngestOptions& options)
      : options_(options), pass_(inputs, options.input, true) {}

  void add(Input& input) {
    input_ = &input;
    pipe_rows_ = pipe_bytes_ = 0;
    try {
      const auto outcome = pass_.read(input, [this](RowGroup& group) { submit(group); });
      if (outcome.kind == Pass::Outcome::Kind::kTable) {
        add(Table(input, options_.input).infer(options_.writer.columns));
      }
      if (!outcome.unread.empty()) unread_.push_back(outcome.unread);
    } catch (const Enough&) {
      // Ignored: the rest is read when it is written.
    }
    pool_.finish_all();
    pass_.leave(input);
  }

  Columns finish() {
    SchemaInference inference(options_.writer.columns);
    for (const InferTask& task : pool_.tasks()) inference.add(task.inference);
    for (const std::string& warning : inference.surprises()) warn(warning);
    add(inference.columns());
    // Text files decide the columns only if there are no records. Otherwise a stray text file could
    // turn a column into json.
    if (columns_.empty() && has_text_) columns_["text"] = "str";
    if (columns_.empty() && inference.rows() == 0 && first_error_.empty()) {
      for (const std::string& warning : unread_) warn(warning);
      return {};
    }
    for (const auto& [name, encoding] : options_.writer.columns) {
      if (!encoding.empty()) columns_[name] = encoding;
      if (columns_.contains(name)) continue;
      throw InvalidArgument(cat("no row has the key ", quote(name), ", so its type is not known"));
    }
    if (columns_.empty()) {
      throw InvalidArgument(cat("no row has a key, so there are no columns",
                                first_error_.empty() ? "" : ". The first bad row is at ",
                                first_error_));
    }
    return columns_;
  }

 private:
  void submit(RowGroup& group) {
    has_text_ |= group.syntax == Syntax::kText;
    if (group.syntax == Syntax::kText) throw Enough();
    for (std::size_t i = 0; input_->is_pipe() && i < group.rows.size(); ++i) {
      pipe_bytes_ += group.rows[i].size;
      if (++pipe_rows_ == kPipeRows || pipe_bytes_ >= kPipeBytes) group.rows.resize(i + 1);
    }
    pool_.start(pool_.acquire(options_), group);
    if (pipe_rows_ == kPipeRows || pipe_bytes_ >= kPipeBytes) throw Enough();
  }

  void take(const InferTask& task) {
    pass_.count(task.group.rows.size());
    if (!task.error) return;
    const auto& [error, row] = *task.error;
    error.throw_if_fatal(options_.reject, input_->name(), task.group, row);
    if (first_error_.empty()) first_error_ = error.describe(input_->name(), task.group, row);
  }

  void add(const Columns& columns) {
    for (const auto& [name, encoding] : columns) {
      const auto [known, fresh] = columns_.emplace(name, encoding);
      if (!fresh) known->second = widen(known->second, encoding);
    }
  }

  const IngestOptions& options_;
  Pass pass_;
  Input* input_ = nullptr;
  std::uint64_t pipe_rows_ = 0;
  std::uint64_t pipe_bytes_ = 0;
  bool has_text_ = false;
  std::string first_error_;
  std::vector<std::string> unread_;
  Columns columns_;
  TaskPool<InferTask> pool_{[this](InferTask& task) { take(task); }};
};

}  // namespace

Columns infer_columns(Inputs& inputs, const IngestOptions& options) {
  InferencePass pass(inputs, options);
  for (Input& input : inputs.inputs) pass.add(input);
  return pass.finish();
}

}  // namespace mdsio::records
