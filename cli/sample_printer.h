// Prints the samples of `mds cat`. Not thread-safe.
#pragma once

#include <mdsio/dataset.h>

#include "cli/extractor.h"
#include "cli/report.h"
#include "format/column_selection.h"

namespace mdsio::cli {

struct PrintOptions {
  std::vector<std::string> columns;
  bool as_table = false;
  /// A folder for the binary values. Their paths are then printed in their place.
  std::optional<std::string> extract;
};

class SamplePrinter {
 public:
  SamplePrinter(const Dataset& dataset, PrintOptions options);

  /// The stream that has the dataset's sample `index`.
  std::size_t stream_of(std::uint64_t index) const;
  void add(const Sample& sample, std::uint64_t index);
  void flush();

 private:
  void select_columns_of(const Schema& schema, std::uint64_t index);
  std::string label_of(std::uint64_t index) const;
  void add_row(const Sample& sample, std::uint64_t index);
  void add_line_with_paths(const Sample& sample, std::uint64_t index);

  const Dataset& dataset_;
  PrintOptions options_;
  std::optional<Extractor> extractor_;
  std::vector<std::uint64_t> stream_ends_;
  std::vector<EvolvedColumns> evolved_;  // For each stream. Empty unless it has evolved.
  const Schema* schema_ = nullptr;       // Of the last sample.
  std::vector<SelectedColumn> selected_;
  std::string lines_;
  std::vector<Row> rows_;  // The first is the header.
};

}  // namespace mdsio::cli
