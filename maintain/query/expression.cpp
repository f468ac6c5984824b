#include "maintain/query/expression.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <mdsio/error.h>

#include "base/fork_shield.h"
#include "base/json_text.h"
#include "base/text.h"
#include "format/hash.h"
#include "maintain/query/sample_table.h"

namespace mdsio {
namespace {

constexpr std::size_t kMaxExpressionBytes = 1 << 20;
// So that no expression can make much more of a value than the longest that people store.
constexpr int kMaxValueBytes = 1 << 30;
constexpr std::string_view kSelect = "SELECT (";

using Database = std::unique_ptr<sqlite3, decltype(&sqlite3_close_v2)>;
using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

Bytes bytes_of(sqlite3_value* value) {
  const void* data = sqlite3_value_blob(value);
  return {static_cast<const char*>(data), static_cast<std::size_t>(sqlite3_value_bytes(value))};
}

// A whole number is its decimal digits, whatever its type. The result may lie in `scratch`.
Bytes text_of(sqlite3_value* value, std::string& scratch) {
  switch (sqlite3_value_type(value)) {
    case SQLITE_INTEGER:
      return scratch = cat(sqlite3_value_int64(value));
    case SQLITE_FLOAT: {
      const double real = sqlite3_value_double(value);
      const bool is_whole = std::trunc(real) == real && std::abs(real) < 0x1p63;
      return scratch = is_whole ? cat(static_cast<std::int64_t>(real)) : python_float(real);
    }
    default:
      return bytes_of(value);
  }
}

// Stored views depend on this, so it must never change.
void bucket(sqlite3_context* context, int /*count*/, sqlite3_value** arguments) {
  if (sqlite3_value_type(arguments[0]) == SQLITE_NULL) return sqlite3_result_null(context);
  std::string scratch;
  const std::uint64_t hash = checksum(text_of(arguments[0], scratch));
  sqlite3_result_double(context, static_cast<double>(hash >> 11) * 0x1p-53);
}

// SQLite's own, but it counts the elements of an array.
void length(sqlite3_context* context, int /*count*/, sqlite3_value** arguments) {
  sqlite3_value* value = arguments[0];
  const int type = sqlite3_value_type(value);
  if (type == SQLITE_NULL) return sqlite3_result_null(context);
  const std::size_t size = type == SQLITE_BLOB
                               ? bytes_of(value).size() / std::max(sqlite3_value_subtype(value), 1U)
                               : count_code_points(bytes_of(value));
  sqlite3_result_int64(context, static_cast<std::int64_t>(size));
}

Database open_database() {
  sqlite3* opened = nullptr;
  const int status =
      sqlite3_open_v2(":memory:", &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  Database database(opened, sqlite3_close_v2);
  if (status != SQLITE_OK) throw Error(cat("cannot start SQLite: ", sqlite3_errstr(status)));
  // A mistyped name in double quotes would otherwise be taken for text.
  sqlite3_db_config(opened, SQLITE_DBCONFIG_DQS_DML, 0, nullptr);
  sqlite3_limit(opened, SQLITE_LIMIT_LENGTH, kMaxValueBytes);
  constexpr int kPure = SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS;
  sqlite3_create_function(opened, "bucket", 1, kPure, nullptr, bucket, nullptr, nullptr);
  sqlite3_create_function(opened, "length", 1, kPure | SQLITE_SUBTYPE, nullptr, length, nullptr,
                          nullptr);
  return database;
}

// Null if `sql` is wrong, or more than one statement.
Statement prepare(sqlite3* database, const std::string& sql) {
  sqlite3_stmt* prepared = nullptr;
  const char* rest = nullptr;
  sqlite3_prepare_v2(database, sql.c_str(), -1, &prepared, &rest);
  Statement statement(prepared, sqlite3_finalize);
  if (statement && *rest != '\0') statement.reset();
  return statement;
}

bool execute(sqlite3* database, const std::string& sql) {
  const Statement statement = prepare(database, sql);
  return statement && sqlite3_step(statement.get()) == SQLITE_DONE;
}

// The line break ends a comment.
std::string select(const std::string& expression) {
  return cat(kSelect, expression, "\n) FROM sample");
}

// SQL does not tell "Text" from "text", so it can name neither where both exist.
std::vector<Column> nameable(const Columns& columns) {
  const auto is_before = [](const std::string& a, const std::string& b) {
    return sqlite3_stricmp(a.c_str(), b.c_str()) < 0;
  };
  std::multiset<std::string, decltype(is_before)> names;
  for (const auto& column : columns) names.insert(column.first);
  std::vector<Column> result;
  for (const auto& [name, encoding] : columns) {
    if (names.count(name) > 1 || name.find('\0') != std::string::npos) continue;
    result.push_back({name, Encoding::parse(encoding)});
  }
  return result;
}

// Shows the line that holds `offset`, or the part of it around there, with a mark below.
std::string show_place(Bytes text, std::size_t offset) {
  constexpr std::size_t kContext = 60;
  offset = std::min(offset, text.size());
  const std::size_t line = offset == 0 ? 0 : text.rfind('\n', offset - 1) + 1;
  const std::size_t begin = std::max(line, offset - std::min(offset, kContext));
  const std::size_t end = std::min(text.find('\n', offset), offset + kContext);
  const std::string before = printable(text.substr(begin, offset - begin));
  return cat(", at character ", count_code_points(text.substr(0, offset)) + 1, "\n  ", before,
             printable(text.substr(offset, end - offset)), "\n  ",
             std::string(count_code_points(before), ' '), '^');
}

}  // namespace

Expression::Expression(std::string_view setting, const std::string& text, const Columns& columns)
    : setting_(setting), sql_(columns.contains(text) ? sql_name(text) : text) {
  const auto refuse = [&](const std::string& problem) {
    return InvalidArgument(
        cat(setting, ": ", problem, "\nThe columns are ", printable(Schema(columns).describe())));
  };
  if (text.size() > kMaxExpressionBytes) throw refuse("the expression is longer than 1 MiB");
  if (text.find('\0') != std::string::npos || find_invalid_utf8(text) != std::string::npos) {
    throw refuse("the expression is not UTF-8 text");
  }
  if (text.find_first_not_of(" \t\r\n") == std::string::npos)
    throw refuse("the expression is empty");

  const ForkShield shield;
  const Database database = open_database();
  sqlite3* db = database.get();
  const std::vector<Column> all = nameable(columns);
  if (!execute(db, cat("CREATE TABLE sample(", declare_columns(all), ')'))) {
    throw refuse(printable(sqlite3_errmsg(db)));
  }
  std::set<std::string> used;
  const auto note_read = [](void* names, int action, const char* /*table*/, const char* column,
                            const char* /*database*/, const char* /*trigger*/) {
    if (action == SQLITE_READ) static_cast<std::set<std::string>*>(names)->insert(column);
    return SQLITE_OK;
  };
  sqlite3_set_authorizer(db, note_read, &used);
  if (!prepare(db, select(sql_))) {
    std::string problem = sqlite3_errcode(db) == SQLITE_OK ? "it must be one expression"
                                                           : printable(sqlite3_errmsg(db));
    const bool is_name = problem.starts_with("no such column");
    if (const int at = sqlite3_error_offset(db); at >= std::ssize(kSelect)) {
      const std::size_t offset = at - kSelect.size();
      if (offset >= sql_.size()) problem = "the expression ends too soon";
      if (problem.starts_with("unrecognized token")) problem.resize(problem.find(':'));
      problem += show_place(sql_, offset);
    }
    throw refuse(is_name ? problem + "\nText goes in single quotes: lang = 'en'" : problem);
  }
  sqlite3_set_authorizer(db, nullptr, nullptr);
  for (const Column& column : all) {
    if (used.contains(column.name)) columns_.push_back(column);
  }

  // SQLite lets a generated column depend on nothing but its row. It finds a use of the clock only
  // when it computes one; other errors there are those of a row of nulls, and do not count.
  const bool is_pure = execute(db, cat("CREATE TABLE pure(", declare_columns(columns_),
                                       ", \"mdsio result\" AS (", sql_, "\n) STORED)")) &&
                       (execute(db, "INSERT INTO pure DEFAULT VALUES") ||
                        !Bytes(sqlite3_errmsg(db)).starts_with("non-deterministic"));
  if (!is_pure) {
    throw refuse(
        "it must be one expression that reads the sample's columns and nothing else: no subquery, "
        "aggregate, parameter, random number or clock. bucket(column) is a stable random number");
  }
}

std::vector<std::string> Expression::columns() const {
  std::vector<std::string> names;
  names.reserve(columns_.size());
  for (const Column& column : columns_) names.push_back(column.name);
  return names;
}

struct Evaluator::State {
  explicit State(const Expression& evaluated) : expression(evaluated) {}

  const Expression& expression;
  const Database database = open_database();
  SampleTable table{database.get(), expression.columns_};
  const Statement statement = prepare(database.get(), select(expression.sql_));
  sqlite3_value* result = nullptr;
  std::string scratch;
};

Evaluator::Evaluator(const Expression& expression) : state_(std::make_unique<State>(expression)) {
  if (state_->statement) return;
  throw Error(cat(expression.setting_, ": ", printable(sqlite3_errmsg(state_->database.get()))));
}

Evaluator::~Evaluator() = default;

void Evaluator::evaluate(const Schema& schema, Bytes sample) {
  State& state = *state_;
  state.table.show(schema, sample);
  if (sqlite3_step(state.statement.get()) != SQLITE_ROW) {
    state.table.rethrow();
    throw InvalidArgument(
        cat(state.expression.setting_, ": ", printable(sqlite3_errmsg(state.database.get()))));
  }
  state.result = sqlite3_column_value(state.statement.get(), 0);
}

bool Evaluator::is_true(const Schema& schema, Bytes sample) {
  evaluate(schema, sample);
  const int type = sqlite3_value_type(state_->result);
  if (type == SQLITE_NULL) return false;
  if (type == SQLITE_INTEGER) {
    const std::int64_t number = sqlite3_value_int64(state_->result);
    if (number == 0 || number == 1) return number == 1;
  }
  throw InvalidArgument(cat(state_->expression.setting_, ": the expression gives ",
                            describe_result(), ", not true or false. Compare it with something"));
}

std::optional<KeyHash> Evaluator::key(const Schema& schema, Bytes sample, bool digits_are_numbers) {
  state_->table.keep_large_integers();
  evaluate(schema, sample);
  const int type = sqlite3_value_type(state_->result);
  if (type == SQLITE_NULL) return std::nullopt;
  const bool is_number = type == SQLITE_INTEGER || type == SQLITE_FLOAT;
  return wide_checksum(text_of(state_->result, state_->scratch),
                       is_number && !digits_are_numbers ? 1 : 0);
}

std::string Evaluator::describe_result() const {
  const int type = sqlite3_value_type(state_->result);
  if (type == SQLITE_NULL) return "null";
  const Bytes text = text_of(state_->result, state_->scratch);
  return type == SQLITE_INTEGER || type == SQLITE_FLOAT ? std::string(text) : quote(text, 60);
}

}  // namespace mdsio
