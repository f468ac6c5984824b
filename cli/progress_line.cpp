#include "cli/progress_line.h"

#include <unistd.h>

#include <atomic>
#include <cmath>
#include <cstdio>
#include <utility>

#include <mdsio/warning.h>

#include "base/text.h"
#include "cli/report.h"

namespace mdsio::cli {
namespace {

constexpr std::chrono::milliseconds kInterval{200};
constexpr const char* kEraseLine = "\r\x1B[K";

std::atomic<bool> is_shown = false;
WarningHandler outer_handler = nullptr;

std::string describe_time(std::uint64_t seconds) {
  if (seconds < 100) return cat(seconds, " s");
  const std::uint64_t minutes = (seconds + 30) / 60;
  return minutes < 100 ? cat(minutes, " min") : cat(minutes / 60, " h ", minutes % 60, " min");
}

}  // namespace

ProgressLine::ProgressLine() : on_terminal_(::isatty(STDERR_FILENO) != 0) {
  outer_handler = set_warning_handler([](const std::string& message) {
    erase();
    outer_handler(message);
  });
}

ProgressLine::~ProgressLine() {
  erase();
  set_warning_handler(outer_handler);
}

void ProgressLine::show(const std::function<std::string()>& line) {
  if (!on_terminal_ || std::chrono::steady_clock::now() < next_) return;
  next_ = std::chrono::steady_clock::now() + kInterval;
  std::fputs(cat(kEraseLine, printable(line())).c_str(), stderr);
  is_shown = true;
}

std::string ProgressLine::pace(std::uint64_t done, std::uint64_t total,
                               const std::function<std::string(std::uint64_t)>& amount) {
  if (done < std::exchange(last_done_, done)) start_ = last_time_;
  last_time_ = std::chrono::steady_clock::now();
  const double seconds = std::chrono::duration<double>(last_time_ - start_).count();
  if (done == 0 || seconds <= 0) return {};
  const double rate = static_cast<double>(done) / seconds;
  std::string text = cat(", ", amount(std::llround(rate)), "/s");
  if (total <= done) return text;
  const double left = std::ceil(static_cast<double>(total - done) / rate);
  return cat(text, ", ", describe_time(std::llround(left)), " left");
}

std::function<void(std::uint64_t, std::uint64_t)> ProgressLine::for_samples(const char* verb) {
  return [this, verb](std::uint64_t done, std::uint64_t total) {
    if (done == total) return erase();
    const auto samples = [](std::uint64_t count) { return counted(count, "sample"); };
    show([&] {
      return cat(verb, ' ', 100 * done / total, "% of ", samples(total),
                 pace(done, total, samples));
    });
  };
}

void ProgressLine::erase() {
  if (is_shown.exchange(false)) std::fputs(kEraseLine, stderr);
}

}  // namespace mdsio::cli
