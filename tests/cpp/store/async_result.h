// Collects what start_read() and start_stat() deliver.
#pragma once

#include <gtest/gtest.h>

#include <future>

#include "store/async_read.h"

namespace mdsio::test {

class AsyncRead {
 public:
  /// `hook` is called with each chunk.
  AsyncRead(const std::shared_ptr<Store>& store, std::string key, Range range = {},
            std::function<void()> hook = {}) {
    ReadCallbacks callbacks;
    callbacks.on_object = [this](const ObjectInfo& info) {
      EXPECT_TRUE(!object && bytes_.empty());
      object = info;
    };
    callbacks.on_bytes = [this, hook = std::move(hook)](std::uint64_t offset, Bytes bytes) {
      if (bytes_.empty()) first_offset = offset;
      EXPECT_EQ(offset, first_offset + bytes_.size());
      bytes_ += bytes;
      if (hook) hook();
    };
    callbacks.on_done = [this](std::exception_ptr error) {
      error_ = std::move(error);
      done_.set_value();
    };
    request_ = start_read(store, std::move(key), range, std::move(callbacks));
  }

  /// Waits for the end, and throws the read's error.
  const std::string& bytes() {
    ended_.wait();
    if (error_) std::rethrow_exception(error_);
    return bytes_;
  }

  std::optional<ObjectInfo> object;
  std::uint64_t first_offset = 0;

 private:
  std::string bytes_;
  std::exception_ptr error_;
  std::promise<void> done_;
  std::future<void> ended_ = done_.get_future();
  std::unique_ptr<PendingRequest> request_;
};

inline std::optional<ObjectInfo> async_stat(const std::shared_ptr<Store>& store, std::string key) {
  std::promise<void> done;
  std::optional<ObjectInfo> result;
  std::exception_ptr failure;
  const auto request =
      start_stat(store, std::move(key), [&](std::optional<ObjectInfo> info, auto error) {
        result = std::move(info);
        failure = std::move(error);
        done.set_value();
      });
  done.get_future().wait();
  if (failure) std::rethrow_exception(failure);
  return result;
}

}  // namespace mdsio::test
