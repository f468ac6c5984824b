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
  /// An on_progress callback that shows, for example, "Checked 37% of 12,000 samples".
  std::function<void(std::uint64_t done, std::uint64_t total)> for_samples(const char* verb);
  /// Erases the line, to make room for other output. A warning erases it automatically.
  static void erase();

 private:
  bool on_terminal_;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace mdsio::cli
