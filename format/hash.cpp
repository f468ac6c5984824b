#include "format/hash.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <bit>

#include <mdsio/error.h>

#include "base/text.h"
#include "format/openssl_call.h"
#include "format/xxh3_loops.h"

namespace mdsio {
namespace {

const Xxh3Loops& widest_loops() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return kXxh3Avx512;
  if (__builtin_cpu_supports("avx2")) return kXxh3Avx2;
#endif
  return kXxh3Loops;
}

void update_xxh3(XXH3_state_t* state, const void* data, std::size_t size) {
  widest_loops().update(state, data, size);
}

template <class Canonical, auto Create, auto Free, auto Reset, auto Update, auto Digest, auto Order>
class XxHasher final : public Hasher {
 public:
  XxHasher() : state_(Create(), Free) {
    if (!state_) throw std::bad_alloc();
    Reset(state_.get(), 0);
  }
  void update(Bytes bytes) override { Update(state_.get(), bytes.data(), bytes.size()); }
  std::string hex() const override {
    Canonical canonical;
    Order(&canonical, Digest(state_.get()));
    return to_hex({reinterpret_cast<const char*>(canonical.digest), sizeof canonical.digest});
  }

 private:
  std::unique_ptr<std::remove_pointer_t<decltype(Create())>, decltype(Free)> state_;
};

using Xxh32 = XxHasher<XXH32_canonical_t, XXH32_createState, XXH32_freeState, XXH32_reset,
                       XXH32_update, XXH32_digest, XXH32_canonicalFromHash>;
using Xxh64 = XxHasher<XXH64_canonical_t, XXH64_createState, XXH64_freeState, XXH64_reset,
                       XXH64_update, XXH64_digest, XXH64_canonicalFromHash>;
using Xxh3 =
    XxHasher<XXH64_canonical_t, XXH3_createState, XXH3_freeState, XXH3_64bits_reset_withSeed,
             update_xxh3, XXH3_64bits_digest, XXH64_canonicalFromHash>;
using Xxh128 =
    XxHasher<XXH128_canonical_t, XXH3_createState, XXH3_freeState, XXH3_128bits_reset_withSeed,
             update_xxh3, XXH3_128bits_digest, XXH128_canonicalFromHash>;

template <const EVP_MD* (*Algorithm)()>
class SslHasher final : public Hasher {
 public:
  SslHasher() {
    const OpenSslCall call;
    check(context_ && EVP_DigestInit_ex(context_.get(), Algorithm(), nullptr) == 1);
  }
  void update(Bytes bytes) override {
    const OpenSslCall call;
    check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
  }
  std::string hex() const override {
    const OpenSslCall call;
    const Context copy(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    check(copy && EVP_MD_CTX_copy_ex(copy.get(), context_.get()) == 1 &&
          EVP_DigestFinal_ex(copy.get(), digest.data(), &size) == 1);
    return to_hex({reinterpret_cast<const char*>(digest.data()), size});
  }

 private:
  using Context = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;
  static void check(bool ok) {
    if (!ok) throw Error(cat("OpenSSL cannot compute ", EVP_MD_get0_name(Algorithm())));
  }
  Context context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

template <class H>
std::unique_ptr<Hasher> make() {
  return std::make_unique<H>();
}

struct Algorithm {
  std::string_view name;
  std::unique_ptr<Hasher> (*create)();
};

// Quickest first.
constexpr Algorithm kAlgorithms[] = {
    {"xxh3_128", make<Xxh128>},
    {"xxh128", make<Xxh128>},
    {"xxh3_64", make<Xxh3>},
    {"xxh64", make<Xxh64>},
    {"xxh32", make<Xxh32>},
    {"sha1", make<SslHasher<EVP_sha1>>},
    {"sha256", make<SslHasher<EVP_sha256>>},
    {"sha224", make<SslHasher<EVP_sha224>>},
    {"blake2b", make<SslHasher<EVP_blake2b512>>},
    {"sha512", make<SslHasher<EVP_sha512>>},
    {"sha384", make<SslHasher<EVP_sha384>>},
    {"md5", make<SslHasher<EVP_md5>>},
    {"blake2s", make<SslHasher<EVP_blake2s256>>},
    {"sha3_224", make<SslHasher<EVP_sha3_224>>},
    {"sha3_256", make<SslHasher<EVP_sha3_256>>},
    {"sha3_384", make<SslHasher<EVP_sha3_384>>},
    {"sha3_512", make<SslHasher<EVP_sha3_512>>},
};

const Algorithm& find_algorithm(std::string_view name) {
  const auto* found = std::ranges::find(kAlgorithms, name, &Algorithm::name);
  if (found != std::end(kAlgorithms)) return *found;
  std::string known;
  for (const Algorithm& algorithm : kAlgorithms) {
    known += cat(known.empty() ? "" : ", ", algorithm.name);
  }
  throw InvalidArgument(cat("unknown hash ", quote(name), "; the hashes are ", known));
}

}  // namespace

std::unique_ptr<Hasher> Hasher::create(std::string_view algorithm) {
  return find_algorithm(algorithm).create();
}

MultiHasher::MultiHasher(const std::vector<std::string>& algorithms) {
  for (const std::string& name : algorithms) hashers_.emplace_back(name, Hasher::create(name));
}

void MultiHasher::update(Bytes bytes) {
  for (const auto& [name, hasher] : hashers_) hasher->update(bytes);
}

Digests MultiHasher::digests() const {
  Digests digests;
  for (const auto& [name, hasher] : hashers_) digests.add(name, hasher->hex());
  return digests;
}

void MultiHasher::check(const Digests& expected) const {
  for (const auto& [name, hasher] : hashers_) {
    const auto wanted = expected.find(name);
    if (const std::string actual = hasher->hex(); wanted && actual != *wanted) {
      throw CorruptData(cat("its ", name, " hash is ", actual, ", but the index says ", *wanted));
    }
  }
}

std::string hash_hex(std::string_view algorithm, Bytes bytes) {
  const auto hasher = Hasher::create(algorithm);
  hasher->update(bytes);
  return hasher->hex();
}

std::uint64_t checksum(Bytes bytes) { return widest_loops().hash64(bytes.data(), bytes.size()); }

std::array<std::uint64_t, 2> wide_checksum(Bytes bytes, std::uint64_t seed) {
  const XXH128_hash_t hash = widest_loops().hash128(bytes.data(), bytes.size(), seed);
  return {hash.high64, hash.low64};
}

std::array<char, 16> wide_digest(Bytes bytes) {
  XXH128_canonical_t digest;
  XXH128_canonicalFromHash(&digest, widest_loops().hash128(bytes.data(), bytes.size(), 0));
  return std::bit_cast<std::array<char, 16>>(digest);
}

std::uint32_t xxh32(Bytes bytes) { return XXH32(bytes.data(), bytes.size(), 0); }

std::vector<std::string> normalize_hashes(std::vector<std::string> algorithms) {
  for (const std::string& name : algorithms) find_algorithm(name);
  std::ranges::sort(algorithms);
  algorithms.erase(std::unique(algorithms.begin(), algorithms.end()), algorithms.end());
  return algorithms;
}

std::vector<std::string> known_hashes(const Digests& digests) {
  std::vector<std::string> names;
  for (const Algorithm& algorithm : kAlgorithms) {
    if (digests.find(algorithm.name)) names.emplace_back(algorithm.name);
  }
  return names;
}

}  // namespace mdsio
