// Works with the keys of any number of samples, by their hashes. The temporary folder needs 24
// bytes for each.
#pragma once

#include "base/bitmap.h"
#include "base/progress.h"
#include "maintain/query/buckets.h"
#include "maintain/query/row_source.h"

namespace mdsio {

struct KeyedSample {
  KeyHash key;
  std::uint64_t number;
};

/// Gives each key's number, in a table with open addressing. Not thread-safe.
class KeyTable {
 public:
  /// Adds the sample, unless its key is there. Returns the number that the key then has.
  std::uint64_t insert(const KeyedSample& sample);
  std::optional<std::uint64_t> find(const KeyHash& key) const;

 private:
  static constexpr std::uint64_t kFree = UINT64_MAX;
  std::size_t place_of(const KeyHash& key) const;

  std::vector<KeyedSample> slots_ = std::vector<KeyedSample>(1024, {{}, kFree});
  std::size_t size_ = 0;
};

struct KeyScan {
  std::size_t buckets = 1;
  bool digits_are_numbers = false;
  std::vector<bool> skipped;  ///< Shards.
  /// Called in order for each selected sample, with whether its key is null.
  std::function<void(std::uint64_t number, bool is_null)> on_sample;
  Progress::Listener on_progress;
};

/// The selected samples of `source` that have a key. Equal keys share a bucket, in their order.
Buckets<KeyedSample> scan_keys(const RowSource& source, const KeyScan& how);

struct Copies {
  Bitmap selected;  ///< The samples that the source selects.
  Bitmap later;     ///< Those of them whose key an earlier one of them has. A null is no key.
};
Copies find_copies(const RowSource& source, const Progress::Listener& on_progress);

/// The key of one sample, for a message.
std::string describe_key(const RowSource& source, std::uint64_t number);

}  // namespace mdsio
