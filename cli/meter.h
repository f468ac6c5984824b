// A line of progress on standard error, where that is a terminal. One may exist at a time.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

namespace mdsio::cli {

class Meter {
 public:
  Meter();
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  /// Erases the line.
  ~Meter();

  /// Cheap to call often: `line` is asked for a few times a second at most.
  void show(const std::function<std::string()>& line);
  /// For the on_progress of a call that counts samples: "Checked 37% of 12,000 samples".
  std::function<void(std::uint64_t done, std::uint64_t total)> of_samples(const char* verb);
  /// Erases the line, to make room for other output. Warnings do that by themselves.
  static void erase();

 private:
  bool on_terminal_;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace mdsio::cli
