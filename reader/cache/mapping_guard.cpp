#include "reader/cache/mapping_guard.h"

#include <sys/mman.h>

#include <cerrno>
#include <csignal>
#include <utility>

#include <mdsio/error.h>

#include "base/fork.h"
#include "base/text.h"

namespace mdsio {

// The handler may look at any entry at any time, so entries are reused but never freed.
struct GuardedMapping {
  std::atomic<const char*> begin = nullptr;  // Null while it is free.
  std::atomic<std::size_t> size = 0;
  std::atomic<bool> has_failed = false;
  std::string path;
  GuardedMapping* next = nullptr;
  GuardedMapping* next_free = nullptr;
};

std::atomic<std::size_t> failed_mappings = 0;

namespace {

// All three are changed under lock_against_fork().
std::atomic<GuardedMapping*> entries = nullptr;
GuardedMapping* free_entries = nullptr;
struct sigaction outer_action{};

GuardedMapping* find(const char* address) {
  for (GuardedMapping* entry = entries; entry != nullptr; entry = entry->next) {
    const char* begin = entry->begin;
    // The last test is for an entry that has been reused meanwhile.
    if (begin != nullptr && address >= begin && address < begin + entry->size &&
        entry->begin == begin) {
      return entry;
    }
  }
  return nullptr;
}

bool replace_by_zeros(GuardedMapping& mapping) {
  if (!mapping.has_failed.exchange(true)) ++failed_mappings;
  // If another thread has failed there too, it may not have counted yet.
  while (failed_mappings == 0) {
  }
  return ::mmap(const_cast<char*>(mapping.begin.load()), mapping.size, PROT_READ,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

void on_bus_error(int number, siginfo_t* info, void* /*context*/) {
  const int outer_errno = errno;
  const bool is_fault = info->si_code > 0;
  GuardedMapping* mapping = is_fault ? find(static_cast<const char*>(info->si_addr)) : nullptr;
  if (mapping == nullptr || !replace_by_zeros(*mapping)) {
    // The outer handler may pass the signal back to this one, which must then be the end.
    const struct sigaction outer = std::exchange(outer_action, {});
    ::sigaction(number, &outer, nullptr);
    if (!is_fault) std::raise(number);  // A fault repeats by itself.
  }
  errno = outer_errno;
}

// PyTorch's workers and Python's faulthandler put their own handlers in its place.
void install_handler() {
  struct sigaction ours{}, outer{};
  ours.sa_sigaction = on_bus_error;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  ::sigaction(SIGBUS, &ours, &outer);
  if (outer.sa_sigaction != on_bus_error) outer_action = outer;
}

}  // namespace

GuardedMapping* begin_guard(Bytes bytes, std::string path) {
  const auto lock = lock_against_fork();
  install_handler();
  if (free_entries == nullptr) entries = free_entries = new GuardedMapping{.next = entries};
  GuardedMapping* entry = std::exchange(free_entries, free_entries->next_free);
  entry->path = std::move(path);
  entry->size = bytes.size();
  entry->begin = bytes.data();
  return entry;
}

void end_guard(GuardedMapping* mapping) {
  const auto lock = lock_against_fork();
  mapping->begin = nullptr;
  if (mapping->has_failed.exchange(false)) --failed_mappings;
  mapping->next_free = std::exchange(free_entries, mapping);
}

const std::string* find_failed_mapping(const char* address) {
  const GuardedMapping* mapping = find(address);
  return mapping != nullptr && mapping->has_failed ? &mapping->path : nullptr;
}

void throw_failed_mapping(const std::string& path) {
  throw StoreError(cat(printable(path),
                       ": cannot read: the file was cut short or removed while it was in use, or "
                       "its disk or mount has failed"));
}

}  // namespace mdsio
