#include "tests/cpp/model/troubled_store.h"

#include <thread>
#include <utility>

namespace mdsio::test {

// The fault that this operation meets.
std::optional<StoreFault> TroubledStore::begin(bool writes) {
  const std::lock_guard lock(mutex_);
  const unsigned number = operations_++;
  // On its own thread, so that cancelling this one's work does not cancel the rival's.
  if (script_.rival && number == script_.rival_at) std::thread(script_.rival).join();
  if (writes) land_late_write();
  if (!script_.fault || number < script_.fault_at) return std::nullopt;
  const StoreFault fault = *script_.fault;
  const bool is_for_writes = fault != StoreFault::kFail && fault != StoreFault::kOutage;
  if (is_for_writes && !writes) return std::nullopt;
  if (!std::exchange(struck_, true)) return fault;
  const bool lasts = fault == StoreFault::kOutOfSpace || fault == StoreFault::kOutage;
  return lasts ? std::optional(StoreFault::kFail) : std::nullopt;
}

void TroubledStore::fail_if(std::optional<StoreFault> fault) const {
  if (fault) throw StoreError(inner_->url() + ": a fault of the test's making");
}

void TroubledStore::land_late_write() {
  try {
    if (late_) std::exchange(late_, nullptr)();
  } catch (const Error&) {
    // Ignored: nobody waits for its answer.
  }
}

bool TroubledStore::finish() {
  const std::lock_guard lock(mutex_);
  land_late_write();
  return struck_;
}

std::optional<Version> TroubledStore::write(const Write& work) {
  const auto fault = begin(true);
  if (!fault) return work();
  if (fault == StoreFault::kLate) {
    const std::lock_guard lock(mutex_);
    late_ = work;
  } else if (fault != StoreFault::kFail && fault != StoreFault::kOutOfSpace) {
    work();
  }
  if (fault != StoreFault::kLostRetry) fail_if(fault);
  return std::nullopt;
}

std::optional<Object> TroubledStore::get(std::string_view key, std::uint64_t limit) {
  fail_if(begin(false));
  return inner_->get(key, limit);
}

// A read that fails gives some of its bytes first.
void TroubledStore::read(std::string_view key, Range range, const ReadSink& sink) {
  const auto fault = begin(false);
  inner_->read(key, range, [&](std::uint64_t offset, Bytes bytes) {
    sink(offset, bytes.substr(0, fault ? bytes.size() * 9 / 10 : bytes.size()));
    fail_if(fault);
  });
  fail_if(fault);
}

std::optional<ObjectInfo> TroubledStore::stat(std::string_view key) {
  fail_if(begin(false));
  return inner_->stat(key);
}

std::vector<ObjectInfo> TroubledStore::list(std::string_view prefix) {
  fail_if(begin(false));
  return inner_->list(prefix);
}

std::optional<Version> TroubledStore::create(std::string_view key, const Payload& data) {
  std::string bytes;
  data.read({}, [&](Bytes part) { bytes += part; });
  return write(
      [this, key = std::string(key), bytes] { return inner_->create(key, BytesPayload(bytes)); });
}

std::optional<Version> TroubledStore::replace(std::string_view key, Bytes data,
                                              const Version& expected) {
  return write([this, key = std::string(key), bytes = std::string(data), expected] {
    return inner_->replace(key, bytes, expected);
  });
}

void TroubledStore::remove(std::string_view key) {
  const auto fault = begin(false);
  if (fault != StoreFault::kFail) inner_->remove(key);
  fail_if(fault);
}

void TroubledStore::sync(std::string_view key) {
  fail_if(begin(false));
  inner_->sync(key);
}

}  // namespace mdsio::test
