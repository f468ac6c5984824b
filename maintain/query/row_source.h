// The samples and columns that a query asks for, at one revision. Exports, deletes and the making
// of views all read through this. Immutable.
#pragma once

#include <mdsio/error.h>

#include "index/coverage.h"
#include "index/revisions.h"
#include "maintain/query/expression.h"
#include "reader/shard/joined_scanner.h"

namespace mdsio {

class OpenStream;
class OpenView;

/// Runs `work`, and puts `context()` before the message of an error about a value.
template <class Context, class Work>
void prefix_errors(Context context, Work work) {
  try {
    work();
  } catch (const CorruptData& error) {
    throw CorruptData(context() + ": " + error.what());
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(context() + ": " + error.what());
  }
}

struct RowQuery {
  /// Empty for all, and nothing for only those that the expressions read.
  std::optional<std::vector<std::string>> columns;
  std::optional<std::string> where;
  std::string view;
  /// An expression for the caller to evaluate, and its name in messages.
  std::optional<std::string> key;
  std::string_view key_setting = "key";
};

class RowSource {
 public:
  /// Throws InvalidArgument for a mistake in the query.
  RowSource(std::shared_ptr<Store> store, PastIndex revision, const RowQuery& query);
  /// Reads the index, and warns if a view or an added column lags.
  static RowSource open(const std::shared_ptr<Store>& store, const RevisionName& revision,
                        const RowQuery& query);
  /// The samples of a stream without `indices`.
  RowSource(const OpenStream& stream, std::vector<std::string> columns);

  Store& store() const { return *store_; }
  const std::vector<ShardEntry>& shards() const { return *shards_; }
  /// The stored samples to look at: all, unless a view or an added column lags.
  std::uint64_t samples() const { return coverage_.samples; }
  const Coverage& coverage() const { return coverage_; }
  const Expression& key() const { return key_.value(); }
  /// The columns that its expressions read.
  std::vector<std::string> columns_in_expressions() const;
  /// The columns that a shard's samples have in a scan.
  const Schema& schema_of(const ShardEntry& shard) const {
    return joined_schema(added_.get(), shard);
  }
  /// The columns that were asked for, and where those samples have them. Throws InvalidArgument.
  std::vector<SelectedColumn> columns_of(const ShardEntry& shard) const;

  /// Leaves out the shards that are flagged in `skipped`. Each group's `selected` is filled in
  /// before `prepare` runs, unless `filters` is false. This must outlive the scanner.
  std::unique_ptr<JoinedScanner> scan(DatasetScanner::Prepare prepare = nullptr,
                                      std::vector<bool> skipped = {}, bool filters = true) const;
  /// Calls `take(number, sample)` for the selected samples, and adds their place to errors.
  template <class Take>
  void for_each(const SampleGroup& group, Take take) const {
    std::uint32_t at = 0;
    prefix_errors([&] { return describe(group, at); },
                  [&] {
                    for (const std::uint32_t i : group.selected)
                      take(group.first + (at = i), group[i]);
                  });
  }

 private:
  std::string describe(const SampleGroup& group, std::size_t i) const;
  void filter(SampleGroup& group) const;
  void find_bounds();

  std::shared_ptr<Store> store_;
  std::shared_ptr<const std::vector<ShardEntry>> shards_;
  std::vector<std::uint64_t> bounds_{0};  // Where each shard begins. Only a view needs them.
  Coverage coverage_;
  std::vector<std::string> columns_;
  std::shared_ptr<const AddedColumns> added_;
  std::shared_ptr<const EvolvedColumns> evolved_;
  std::shared_ptr<const OpenView> view_;
  std::optional<Expression> where_, key_;
};

}  // namespace mdsio
