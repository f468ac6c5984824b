// An SQL expression over the columns of one sample. SQLite evaluates it, and stores nothing.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <mdsio/buffer.h>
#include <mdsio/schema.h>

namespace mdsio {

/// Immutable.
class Expression {
 public:
  /// `text` may also be just the name of a column, whatever its spelling. `setting` names it in
  /// messages. Throws InvalidArgument that shows the place of a mistake and lists `columns`.
  Expression(std::string_view setting, const std::string& text, const Columns& columns);

  /// The columns that it reads.
  std::vector<std::string> columns() const;

 private:
  friend class Evaluator;

  std::string setting_;
  std::string sql_;
  std::vector<Column> columns_;
};

/// The 128-bit hash of a key's value.
using KeyHash = std::array<std::uint64_t, 2>;

/// Evaluates one Expression, which must outlive it. Not thread-safe. SQLite takes locks, so where
/// the process may fork, use it under a ForkShield. The methods throw InvalidArgument and
/// CorruptData; the caller adds which sample.
class Evaluator {
 public:
  explicit Evaluator(const Expression& expression);
  ~Evaluator();

  /// A column that `schema` lacks is null, and null counts as false. Any value but 0 and 1 is an
  /// error, so that a forgotten comparison does not select everything.
  bool is_true(const Schema& schema, Bytes sample);
  /// Nothing for null. Equal numbers are one key, whatever their type. With `digits_are_numbers`,
  /// so are 42 and "42".
  std::optional<KeyHash> key(const Schema& schema, Bytes sample, bool digits_are_numbers);
  /// The last result, for a message.
  std::string describe_result() const;

 private:
  struct State;
  void evaluate(const Schema& schema, Bytes sample);

  std::unique_ptr<State> state_;
};

}  // namespace mdsio
