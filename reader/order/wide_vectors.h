// Marks a function whose loops gain from AVX2, which is then chosen when the program starts.
#pragma once

// Clang cannot do this for templates, and ThreadSanitizer is not ready at that time.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define MDSIO_WIDE_VECTORS [[gnu::target_clones("avx2", "default"), gnu::flatten]]
#else
#define MDSIO_WIDE_VECTORS
#endif
