// Stored selections of a dataset's samples, which a Stream can read by name. No shard is rewritten.
// After an error but UnknownOutcome, the dataset is unchanged.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <mdsio/rewrite.h>

namespace mdsio {

/// A view is defined by `where`, `unique` or both, or else by `samples`. With none of them, the
/// view must exist, and its own definition is used.
struct ViewOptions {
  /// An SQL expression that is true for the samples to keep. See docs/selecting.md.
  std::optional<std::string> where;
  /// A column or an expression. Of the samples that share a value, only the first is kept.
  std::optional<std::string> unique;
  /// A list of samples, by their numbers in `revision` or `tag`, or else in the newest revision.
  std::optional<std::vector<SampleRange>> samples;
  std::optional<std::uint64_t> revision;
  std::string tag;
  /// Makes the view anew if the name is taken. Its checkpoints then no longer fit.
  bool replace = false;
  /// Called with the samples scanned and their total. Calls never overlap.
  std::function<void(std::uint64_t done, std::uint64_t total)> on_progress;
  StorageOptions storage;
};

struct ViewResult {
  std::uint64_t samples = 0;  ///< In the view,
  std::uint64_t covered = 0;  ///< out of so many.
  std::uint64_t added = 0;    ///< By this call.
  std::uint64_t revision = 0;
};

/// Makes a view, or extends it to the samples that have been appended since.
/// Throws AlreadyExists if it has another definition, and Conflict if a delete, a compaction or
/// another change to the view came first.
ViewResult make_view(const Location& dataset, const std::string& name, const ViewOptions& options);

/// The samples stay. Throws InvalidArgument if there is no such view.
void remove_view(const Location& dataset, const std::string& name,
                 const StorageOptions& storage = {});

}  // namespace mdsio
