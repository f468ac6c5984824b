// The fuzz targets. A target takes any bytes, and throws only if it has found a bug.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include <mdsio/buffer.h>

#include "base/endian.h"
#include "format/hash.h"

namespace mdsio::fuzz {

struct Target {
  const char* name;
  void (*run)(Bytes input);
  /// Valid inputs to start from.
  std::vector<std::string> (*seeds)();
};

extern const Target kIndex, kShard, kPieceTable, kBlockChecksums, kViewTable, kCountTable, kSlices,
    kArray, kJsonColumn, kCheckpoint, kRecords;

inline const Target* const kTargets[] = {&kIndex,      &kShard,      &kPieceTable, &kBlockChecksums,
                                         &kViewTable,  &kCountTable, &kSlices,     &kArray,
                                         &kJsonColumn, &kCheckpoint, &kRecords};

inline void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

/// Whether `work` ends in a `Refusal`, which is the right answer to bad input.
template <class Refusal, class Work>
bool refuses(Work work) {
  try {
    work();
    return false;
  } catch (const Refusal&) {
    return true;
  }
}

/// Takes a choice among `count` off the front of `input`.
inline std::size_t take_choice(Bytes& input, std::size_t count) {
  if (input.empty()) return 0;
  const auto byte = static_cast<unsigned char>(input.front());
  input.remove_prefix(1);
  return byte % count;
}

/// Makes the last 8 bytes the checksum of the rest, so that an input gets past that check.
inline std::string with_repaired_checksum(Bytes input) {
  std::string file(input);
  if (file.size() >= 8) put(&file[file.size() - 8], checksum(input.substr(0, file.size() - 8)));
  return file;
}

}  // namespace mdsio::fuzz
