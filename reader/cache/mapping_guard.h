// Turns a failed read of a mapped file into an error. Thread-safe.
//
// The kernel reports such a failure (a file that was cut short, a mount or a disk that fails) with
// SIGBUS. Our handler marks the mapping as failed and puts zeros in its place, so that the reader
// goes on. Therefore nothing that was read from a mapping may be passed on before check_mapped().
// Any other SIGBUS goes to the handler that was there before.
#pragma once

#include <atomic>
#include <cstddef>
#include <string>

#include <mdsio/buffer.h>

namespace mdsio {

struct GuardedMapping;

/// Guards `bytes`, a whole mapping of the file `path`, until end_guard().
GuardedMapping* begin_guard(Bytes bytes, std::string path);
void end_guard(GuardedMapping* mapping);

/// For the inline functions below: how many guarded mappings have failed.
extern std::atomic<std::size_t> failed_mappings;
const std::string* find_failed_mapping(const char* address);
[[noreturn]] void throw_failed_mapping(const std::string& path);

/// Null unless `bytes` lie in a mapping that has failed; then its file.
inline const std::string* failed_file_of(Bytes bytes) {
  std::atomic_thread_fence(std::memory_order_acquire);  // The reads come first.
  return failed_mappings.load(std::memory_order_relaxed) == 0 ? nullptr
                                                              : find_failed_mapping(bytes.data());
}

/// Throws StoreError, naming the file, if what has been read of `bytes` may be wrong. They need not
/// lie in a mapping.
inline void check_mapped(Bytes bytes) {
  if (const std::string* path = failed_file_of(bytes)) throw_failed_mapping(*path);
}

/// Runs `work`, which reads `bytes`. A failed mapping overrules whatever it made of them.
template <class Work>
void read_mapped(Bytes bytes, const Work& work) {
  try {
    work();
  } catch (const std::exception&) {
    check_mapped(bytes);
    throw;
  }
  check_mapped(bytes);
}

}  // namespace mdsio
