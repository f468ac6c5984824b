// XXH3's loops over long input, compiled once for each width of vector. Not every distribution's
// libxxhash picks among them, and the widest is several times as fast as the one that all x86-64
// processors have.
//
// Only code with internal linkage may come through this header. The linker could otherwise give
// every caller the copy that needs AVX-512.
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace mdsio {

struct Xxh3Loops {
  decltype(&XXH3_64bits) hash64;
  decltype(&XXH3_128bits_withSeed) hash128;
  decltype(&XXH3_64bits_update) update;  ///< For both lengths of hash.
};

/// With the instructions that the including file is compiled for.
constexpr Xxh3Loops kXxh3Loops{XXH3_64bits, XXH3_128bits_withSeed, XXH3_64bits_update};

/// On other processors than x86-64 these are the same as kXxh3Loops.
extern const Xxh3Loops kXxh3Avx2, kXxh3Avx512;

}  // namespace mdsio
