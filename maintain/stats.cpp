#include <algorithm>
#include <array>
#include <cmath>

#include <mdsio/stats.h>

#include "base/endian.h"
#include "base/executor.h"
#include "base/progress.h"
#include "base/text.h"
#include "format/column_selection.h"
#include "format/decode.h"
#include "format/number.h"
#include "index/columns.h"
#include "index/snapshot.h"
#include "reader/shard/scan.h"

namespace mdsio {
namespace {

using Kind = Encoding::Kind;
using Emit = std::function<void(std::string_view name, Statistic::Number value)>;

// Statistics of the values' lengths, in bytes, characters or elements.
class LengthStats {
 public:
  void add(std::uint64_t length) {
    total_ += length;
    min_ = std::min(min_, length);
    max_ = std::max(max_, length);
    ++count_;
  }
  void emit(const Emit& emit, const std::array<std::string_view, 4>& names) const {
    emit(names[0], total_);
    emit(names[1], min_);
    emit(names[2], max_);
    emit(names[3], static_cast<double>(total_) / static_cast<double>(count_));
  }

 private:
  std::uint64_t count_ = 0, total_ = 0, min_ = UINT64_MAX, max_ = 0;
};

// Statistics of a column's finite numbers. A long double holds every 64-bit integer.
class NumberStats {
 public:
  void add(DType type, Bytes values) {
    has_floats_ |= is_float(type);
    visit_dtype(type, [&]<class T>(T /*zero*/) {
      const std::size_t size = size_of(type);
      for (std::size_t at = 0; at < values.size(); at += size) {
        if (type == DType::kFloat16) {
          add_one(std::get<double>(load_number(type, &values[at]).get()));
        } else {
          add_one(load<T>(&values[at]));
        }
      }
    });
  }

  void emit(const Emit& emit) const {
    if (has_floats_) emit("not_finite", not_finite_);
    if (count_ == 0) return;
    const long double mean = sum_ / count_;
    emit("min", exact(min_));
    emit("max", exact(max_));
    emit("mean", static_cast<double>(origin_ + mean));
    emit("std", static_cast<double>(std::sqrt(std::max(squares_ / count_ - mean * mean, 0.0L))));
  }

 private:
  // Sums are taken around the first number, so that a large mean does not swamp the deviation.
  void add_one(long double number) {
    if (!std::isfinite(number)) {
      ++not_finite_;
      return;
    }
    if (count_++ == 0) origin_ = min_ = max_ = number;
    min_ = std::min(min_, number);
    max_ = std::max(max_, number);
    sum_ += number - origin_;
    squares_ += (number - origin_) * (number - origin_);
  }

  Statistic::Number exact(long double number) const {
    if (has_floats_) return static_cast<double>(number);
    if (number < 0) return static_cast<std::int64_t>(number);
    return static_cast<std::uint64_t>(number);
  }

  long double origin_ = 0, min_ = 0, max_ = 0, sum_ = 0, squares_ = 0;
  std::uint64_t count_ = 0, not_finite_ = 0;
  bool has_floats_ = false;
};

class ColumnStats {
 public:
  explicit ColumnStats(const Encoding& encoding) : encoding_(encoding) {}

  void add(Bytes value) {
    bytes_.add(value.size());
    switch (encoding_.kind) {
      case Kind::kInt:
      case Kind::kScalar:
        return numbers_.add(*encoding_.dtype, value);
      case Kind::kStr:
        return lengths_.add(count_code_points(value));
      case Kind::kJson:
        nulls_ += static_cast<std::uint64_t>(value == "null");
        return;
      case Kind::kArray:
        decode_array(encoding_, value, array_);
        lengths_.add(array_.data.size() / size_of(array_.dtype));
        return numbers_.add(array_.dtype, array_.data);
      default:
        return;
    }
  }

  void emit(const Emit& emit) const {
    bytes_.emit(emit, {"bytes", "min_bytes", "max_bytes", "mean_bytes"});
    if (encoding_.kind == Kind::kStr) {
      lengths_.emit(emit, {"chars", "min_chars", "max_chars", "mean_chars"});
    } else if (encoding_.kind == Kind::kArray) {
      lengths_.emit(emit, {"elements", "min_elements", "max_elements", "mean_elements"});
    } else if (encoding_.kind == Kind::kJson) {
      emit("nulls", nulls_);
    }
    numbers_.emit(emit);
  }

 private:
  const Encoding& encoding_;
  LengthStats bytes_;
  LengthStats lengths_;
  NumberStats numbers_;
  std::uint64_t nulls_ = 0;
  Array array_;
};

ShardStats stats_of(Store& store, const ShardEntry& shard, const EvolvedColumns* evolved,
                    const std::vector<std::string>& names) {
  const Schema& schema = shard.config->schema;
  const auto selected =
      select_columns(schema, evolved, names, [&] { return store.url(shard.file().basename); });
  std::vector<ColumnStats> columns;
  columns.reserve(schema.size());
  for (const Column& column : schema) columns.emplace_back(column.encoding);
  std::vector<Bytes> values(schema.size());
  scan_shard(store, shard, [&](Bytes sample) {
    split_sample(schema, sample, values);
    for (const SelectedColumn& column : selected) {
      if (column.position) columns[*column.position].add(values[*column.position]);
    }
  });

  ShardStats stats{shard.file().basename,
                   {{.name = "samples", .value = shard.samples},
                    {.name = "stored_bytes", .value = shard.file().bytes},
                    {.name = "raw_bytes", .value = shard.raw.bytes}}};
  if (shard.samples == 0) return stats;
  for (const SelectedColumn& column : selected) {
    const Emit emit = [&](std::string_view name, Statistic::Number value) {
      stats.statistics.push_back({column.column->name, name, value});
    };
    column.position ? columns[*column.position].emit(emit) : emit("nulls", shard.samples);
  }
  return stats;
}

}  // namespace

std::vector<ShardStats> dataset_stats(const Location& dataset, const StatsOptions& options) {
  const auto store = dataset.open(options.storage);
  const Index index = load_existing(*store).index;
  const auto evolved = evolved_columns(index);
  std::vector<ShardStats> stats(index.shards.size());
  Progress progress(index.samples(), options.on_progress);
  parallel_for(stats.size(), scan_threads(*store), [&](std::size_t i) {
    stats[i] = stats_of(*store, index.shards[i], evolved.get(), options.columns);
    progress.add(index.shards[i].samples);
  });
  return stats;
}

}  // namespace mdsio
