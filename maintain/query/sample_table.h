// Shows SQLite a table, "sample", whose one row is whichever sample it was last given. A statement
// that is stepped once for each sample thus reads them all, and decodes only what it uses.
// Not thread-safe.
#pragma once

#include <sqlite3.h>

#include <exception>
#include <span>
#include <string>
#include <vector>

#include <mdsio/buffer.h>
#include <mdsio/schema.h>

namespace mdsio {

class SampleTable {
 public:
  /// `columns` must outlive this, and this must outlive `database`'s statements.
  SampleTable(sqlite3* database, std::span<const Column> columns);
  SampleTable(const SampleTable&) = delete;
  SampleTable& operator=(const SampleTable&) = delete;

  /// `schema` must stay as it is for as long as this lives. Throws CorruptData.
  void show(const Schema& schema, Bytes sample);
  /// SQLite's integers end at 2^63. With this, a larger one is text rather than a rounded float.
  void keep_large_integers() { keeps_large_integers_ = true; }
  /// Throws what decoding a value has thrown, if anything.
  void rethrow() const;

 private:
  struct Module;
  void give(sqlite3_context* context, std::size_t column) const;

  std::span<const Column> columns_;
  const Schema* schema_ = nullptr;
  std::vector<std::optional<std::size_t>> positions_;  // Of `columns_` in `schema_`.
  std::vector<Bytes> values_;
  bool is_unread_ = false, keeps_large_integers_ = false;
  std::exception_ptr error_;
};

/// `"a" NUMERIC, "b" TEXT`, for CREATE TABLE.
std::string declare_columns(std::span<const Column> columns);
/// A name in double quotes.
std::string sql_name(std::string_view name);

}  // namespace mdsio
