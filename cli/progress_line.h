// A progress line on standard error, shown only on a terminal. At most one may exist at a time.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

namespace mdsio::cli {

class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  /// Erases the line.
  ~ProgressLine();

  /// Cheap to call often: it calls `line` at most a few times a second.
  void show(const std::function<std::string()>& line);
  /// The rate and the time left, to end a line with: ", 31.0 MiB/s, 2 min left". `amount` words a
  /// part of `total`, which is 0 if unknown. When `done` falls, a new pass is timed.
  std::string pace(std::uint64_t done, std::uint64_t total,
                   const std::function<std::string(std::uint64_t)>& amount);
  /// An on_progress callback that shows, for example, "Checked 37% of 12,000 samples" and pace().
  std::function<void(std::uint64_t done, std::uint64_t total)> for_samples(const char* verb);
  /// Erases the line, to make room for other output. A warning erases it automatically.
  static void erase();

 private:
  bool on_terminal_;
  std::chrono::steady_clock::time_point next_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::steady_clock::time_point last_time_ = start_;  // Of the last pace().
  std::uint64_t last_done_ = 0;
};

}  // namespace mdsio::cli
