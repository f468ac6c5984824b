// The hashes that an index can name.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <mdsio/buffer.h>
#include <mdsio/shard.h>

namespace mdsio {

inline constexpr std::string_view kDefaultHash = "xxh3_64";

/// One running hash. Not thread-safe.
class Hasher {
 public:
  /// Throws InvalidArgument, listing the known hashes.
  static std::unique_ptr<Hasher> create(std::string_view algorithm);
  virtual ~Hasher() = default;
  virtual void update(Bytes bytes) = 0;
  /// The hash of the bytes so far. More may follow.
  virtual std::string hex() const = 0;
};

/// Several running hashes of the same bytes.
class MultiHasher {
 public:
  explicit MultiHasher(const std::vector<std::string>& algorithms);
  void update(Bytes bytes);
  Digests digests() const;
  /// Throws CorruptData if one of these hashes differs from its counterpart in `expected`.
  void check(const Digests& expected) const;

 private:
  std::vector<std::pair<std::string, std::unique_ptr<Hasher>>> hashers_;
};

std::string hash_hex(std::string_view algorithm, Bytes bytes);
/// XXH3, 64 bits.
std::uint64_t checksum(Bytes bytes);
/// XXH3, 128 bits.
std::array<std::uint64_t, 2> wide_checksum(Bytes bytes, std::uint64_t seed = 0);
/// The same with the seed 0, as big-endian bytes.
std::array<char, 16> wide_digest(Bytes bytes);
/// XXH32, which LZ4's frames use.
std::uint32_t xxh32(Bytes bytes);

/// Sorts the names and drops repeats. Throws InvalidArgument for an unknown one.
std::vector<std::string> normalize_hashes(std::vector<std::string> algorithms);
/// The algorithms in `digests` that we know, quickest first.
std::vector<std::string> known_hashes(const Digests& digests);

}  // namespace mdsio
