#include "ingest/infer.h"

#include <mdsio/warning.h>

#include "base/text.h"
#include "ingest/pass.h"
#include "ingest/schema_inference.h"
#include "ingest/table.h"

namespace mdsio::records {
namespace {

// What is read of a pipe waits on disk until it is read again.
constexpr std::uint64_t kPipeRows = 100'000;
constexpr std::uint64_t kPipeBytes = 64 << 20;

struct Enough : std::exception {};

struct Task {
  explicit Task(const IngestOptions& options)
      : census(options.writer.columns), reject(options.reject) {}

  Task* run() {
    fault.reset();
    for (const Row& row : block.rows) {
      try {
        census.add_row(block[row], block.syntax);
      } catch (const BadRow& bad) {
        const bool stops = !reject || !bad.can_pass(block);
        if (!fault || stops) fault.emplace(bad, row);
        if (stops) break;
      }
    }
    return this;
  }

  RowGroup block;
  SchemaInference census;
  bool reject;
  std::optional<std::pair<BadRow, Row>> fault;
};

// The narrowest encoding for the values of both.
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

class Inference {
 public:
  Inference(Inputs& inputs, const IngestOptions& options)
      : options_(options), pass_(inputs, options.input, true) {}

  void add(Input& input) {
    input_ = &input;
    pipe_rows_ = pipe_bytes_ = 0;
    try {
      const auto outcome = pass_.read(input, [this](RowGroup& block) { submit(block); });
      if (outcome.kind == Pass::Outcome::Kind::kTable) {
        add(Table(input, options_.input).infer(options_.writer.columns));
      }
      if (!outcome.unread.empty()) unread_.push_back(outcome.unread);
    } catch (const Enough&) {
      // Ignored: the rest is read when it is written.
    }
    while (const auto task = queue_.pop()) take(**task);
    pass_.leave(input);
  }

  Columns finish() {
    SchemaInference census(options_.writer.columns);
    for (const Task& task : tasks_) census.add(task.census);
    for (const std::string& sentence : census.surprises()) warn(sentence);
    add(census.columns());
    // Beside records, text must fit their columns: a stray note should not make them all json.
    if (columns_.empty() && has_text_) columns_["text"] = "str";
    if (columns_.empty() && census.rows() == 0 && first_fault_.empty()) {
      for (const std::string& sentence : unread_) warn(sentence);
      return {};
    }
    for (const auto& [name, encoding] : options_.writer.columns) {
      if (!encoding.empty()) columns_[name] = encoding;
      if (columns_.contains(name)) continue;
      throw InvalidArgument(cat("no row has the key ", quote(name), ", so its type is not known"));
    }
    if (columns_.empty()) {
      throw InvalidArgument(cat("no row has a key, so there are no columns",
                                first_fault_.empty() ? "" : ". The first bad row is at ",
                                first_fault_));
    }
    return columns_;
  }

 private:
  void submit(RowGroup& block) {
    has_text_ |= block.syntax == Syntax::kText;
    if (block.syntax == Syntax::kText) throw Enough();
    for (std::size_t i = 0; input_->is_pipe() && i < block.rows.size(); ++i) {
      pipe_bytes_ += block.rows[i].size;
      if (++pipe_rows_ == kPipeRows || pipe_bytes_ >= kPipeBytes) block.rows.resize(i + 1);
    }
    while (is_full(queue_.status(), threads_)) take(**queue_.pop());
    if (idle_tasks_.empty()) idle_tasks_.push_back(&tasks_.emplace_back(options_));
    Task* const task = idle_tasks_.back();
    idle_tasks_.pop_back();
    std::swap(task->block, block);
    if (runs_inline(task->block, queue_.status())) {
      take(*task->run());
    } else {
      queue_.push([task] { return task->run(); }, task->block.text.size());
    }
    if (pipe_rows_ == kPipeRows || pipe_bytes_ >= kPipeBytes) throw Enough();
  }

  void take(Task& task) {
    idle_tasks_.push_back(&task);
    pass_.count(task.block.rows.size());
    if (!task.fault) return;
    const auto& [fault, row] = *task.fault;
    if (!options_.reject || !fault.can_pass(task.block)) stop_at(fault, *input_, task.block, row);
    if (first_fault_.empty()) first_fault_ = fault.describe(input_->name(), task.block, row);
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
  std::string first_fault_;
  std::vector<std::string> unread_;
  Columns columns_;
  std::deque<Task> tasks_;
  std::vector<Task*> idle_tasks_;  // Reused, with their buffers and what they have inferred.
  std::size_t threads_ = parse_threads();
  OrderedQueue<Task*> queue_{threads_};
};

}  // namespace

Columns infer_columns(Inputs& inputs, const IngestOptions& options) {
  Inference inference(inputs, options);
  for (Input& input : inputs.inputs) inference.add(input);
  return inference.finish();
}

void stop_at(const BadRow& fault, const Input& input, const RowGroup& block, const Row& row) {
  throw InvalidValue(
      cat(fault.describe(input.name(), block, row), '\n',
          fault.can_pass(block)
              ? "Use --on-error reject to set such rows aside."
              : "The rows after it cannot be told apart, so the file must be mended."),
      fault.column());
}

}  // namespace mdsio::records
