#include "maintain/query/sample_table.h"

#include <mdsio/error.h>

#include "base/endian.h"
#include "base/json_text.h"
#include "base/text.h"
#include "format/decode.h"
#include "format/number.h"
#include "store/http/url.h"

namespace mdsio {
namespace {

using Kind = Encoding::Kind;

// The affinity, by which `id = '5'` and `zip = 10115` mean what they seem to.
std::string_view type_of(const Encoding& encoding) {
  switch (encoding.kind) {
    case Kind::kInt:
    case Kind::kScalar:
    case Kind::kStrInt:
    case Kind::kStrFloat:
    case Kind::kStrDecimal:
      return "NUMERIC";
    case Kind::kStr:
      return "TEXT";
    default:
      return "BLOB";
  }
}

// To SQLite a null pointer is null, not an empty value.
const char* start_of(Bytes bytes) { return bytes.empty() ? "" : bytes.data(); }

void give_text(sqlite3_context* context, Bytes text, bool is_temporary = false) {
  sqlite3_result_text64(context, start_of(text), text.size(),
                        is_temporary ? SQLITE_TRANSIENT : SQLITE_STATIC, SQLITE_UTF8);
}

void give_digits(sqlite3_context* context, Bytes digits, bool keeps_large_integers) {
  if (digits.starts_with('+')) digits.remove_prefix(1);
  if (const auto integer = parse_exactly<std::int64_t>(digits)) {
    return sqlite3_result_int64(context, *integer);
  }
  const auto real = parse_exactly<double>(digits);
  if (!real || (keeps_large_integers && digits.find_first_not_of("-0123456789") == Bytes::npos)) {
    return give_text(context, digits, /*is_temporary=*/true);
  }
  sqlite3_result_double(context, *real);
}

void give_number(sqlite3_context* context, DType type, Bytes bytes, bool keeps_large_integers) {
  // A float32 is the decimal that it was written as, so that `score > 0.8` is false for 0.8.
  if (type == DType::kFloat32) {
    char text[32];
    const char* end = std::to_chars(text, std::end(text), load<float>(bytes.data())).ptr;
    return sqlite3_result_double(context, parse_exactly<double>({text, end}).value());
  }
  const Value::Variant number = load_number(type, bytes.data()).get();
  if (const auto* real = std::get_if<double>(&number)) return sqlite3_result_double(context, *real);
  if (const auto* integer = std::get_if<std::int64_t>(&number)) {
    return sqlite3_result_int64(context, *integer);
  }
  const std::uint64_t natural = std::get<std::uint64_t>(number);
  if (natural > INT64_MAX) return give_digits(context, cat(natural), keeps_large_integers);
  sqlite3_result_int64(context, static_cast<std::int64_t>(natural));
}

// A scalar becomes SQL's own. An object or a list stays text, for ->> and the JSON functions.
void give_json(sqlite3_context* context, Bytes json, bool keeps_large_integers) {
  if (json == "null") return sqlite3_result_null(context);
  if (json == "true" || json == "false") return sqlite3_result_int(context, json == "true" ? 1 : 0);
  if (json.starts_with('{') || json.starts_with('[')) return give_text(context, json);
  if (!json.starts_with('"')) return give_digits(context, json, keeps_large_integers);
  if (json.size() > 1 && json.find('\\') == Bytes::npos) {
    return give_text(context, json.substr(1, json.size() - 2));
  }
  check_encoded(Encoding{.kind = Kind::kJson}, json);
  give_text(context, unquote_json(json).value_or(std::string(json)), /*is_temporary=*/true);
}

// An array is its elements' bytes. Its subtype is their size, so that length() can count them.
void give_array(sqlite3_context* context, const Encoding& encoding, Bytes bytes) {
  Array array;
  decode_array(encoding, bytes, array);
  sqlite3_result_blob64(context, start_of(array.data), array.data.size(), SQLITE_STATIC);
  sqlite3_result_subtype(context, size_of(array.dtype));
}

}  // namespace

struct SampleTable::Module {
  struct Table : sqlite3_vtab {
    SampleTable* owner;
  };
  struct Cursor : sqlite3_vtab_cursor {
    bool has_row;
  };

  static SampleTable& owner(sqlite3_vtab_cursor* cursor) {
    return *static_cast<Table*>(cursor->pVtab)->owner;
  }

  static int connect(sqlite3* database, void* data, int /*count*/, const char* const* /*arguments*/,
                     sqlite3_vtab** table, char** /*error*/) {
    auto* owner = static_cast<SampleTable*>(data);
    const std::string sql = cat("CREATE TABLE x(", declare_columns(owner->columns_), ')');
    const int status = sqlite3_declare_vtab(database, sql.c_str());
    if (status == SQLITE_OK) *table = new Table{{}, owner};
    return status;
  }

  static int next(sqlite3_vtab_cursor* cursor) {
    static_cast<Cursor*>(cursor)->has_row = std::exchange(owner(cursor).is_unread_, false);
    return SQLITE_OK;
  }

  static int column(sqlite3_vtab_cursor* cursor, sqlite3_context* context, int number) {
    try {
      owner(cursor).give(context, number);
      return SQLITE_OK;
    } catch (const std::exception&) {
      owner(cursor).error_ = std::current_exception();
      return SQLITE_ERROR;
    }
  }

  static constexpr sqlite3_module describe() {
    return {.xConnect = connect,
            .xBestIndex = [](sqlite3_vtab*, sqlite3_index_info*) { return SQLITE_OK; },
            .xDisconnect =
                [](sqlite3_vtab* table) {
                  delete static_cast<Table*>(table);
                  return SQLITE_OK;
                },
            .xOpen =
                [](sqlite3_vtab*, sqlite3_vtab_cursor** cursor) {
                  *cursor = new Cursor{};
                  return SQLITE_OK;
                },
            .xClose =
                [](sqlite3_vtab_cursor* cursor) {
                  delete static_cast<Cursor*>(cursor);
                  return SQLITE_OK;
                },
            .xFilter = [](sqlite3_vtab_cursor* cursor, int, const char*, int,
                          sqlite3_value**) { return next(cursor); },
            .xNext = next,
            .xEof =
                [](sqlite3_vtab_cursor* cursor) {
                  return static_cast<Cursor*>(cursor)->has_row ? 0 : 1;
                },
            .xColumn = column,
            .xRowid = [](sqlite3_vtab_cursor*, sqlite3_int64*) { return SQLITE_ERROR; }};
  }
};

SampleTable::SampleTable(sqlite3* database, std::span<const Column> columns) : columns_(columns) {
  static constexpr sqlite3_module kModule = Module::describe();
  sqlite3_create_module(database, "sample", &kModule, this);
}

void SampleTable::show(const Schema& schema, Bytes sample) {
  if (std::exchange(schema_, &schema) != &schema) {
    positions_.clear();
    for (const Column& column : columns_) positions_.push_back(schema.find(column.name));
    values_.resize(schema.size());
  }
  split_sample(schema, sample, values_);
  is_unread_ = true;
}

void SampleTable::rethrow() const {
  if (error_) std::rethrow_exception(error_);
}

void SampleTable::give(sqlite3_context* context, std::size_t column) const {
  const std::optional<std::size_t> position = positions_.at(column);
  if (!position) return sqlite3_result_null(context);
  const Encoding& encoding = (*schema_)[*position].encoding;
  const Bytes bytes = values_[*position];
  switch (encoding.kind) {
    case Kind::kInt:
    case Kind::kScalar:
      return give_number(context, *encoding.dtype, bytes, keeps_large_integers_);
    case Kind::kStrInt:
    case Kind::kStrFloat:
    case Kind::kStrDecimal:
      return give_digits(context, bytes, keeps_large_integers_);
    case Kind::kStr:
      return give_text(context, bytes);
    case Kind::kJson:
      return give_json(context, net::trim(bytes), keeps_large_integers_);
    case Kind::kArray:
      return give_array(context, encoding, bytes);
    default:
      return sqlite3_result_blob64(context, start_of(bytes), bytes.size(), SQLITE_STATIC);
  }
}

// A table needs a column, even where an expression reads none.
std::string declare_columns(std::span<const Column> columns) {
  std::string sql = "\"mdsio none\"";
  for (std::size_t i = columns.size(); i-- > 0;) {
    sql.insert(0, cat(sql_name(columns[i].name), ' ', type_of(columns[i].encoding), ", "));
  }
  return sql;
}

std::string sql_name(std::string_view name) {
  std::string quoted = "\"";
  for (const char c : name) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

}  // namespace mdsio
