#include "cli/progress_line.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>

#include <mdsio/warning.h>

#include "base/text.h"
#include "cli/report.h"

namespace mdsio::cli {
namespace {

constexpr std::chrono::milliseconds kInterval{200};
constexpr const char* kEraseLine = "\r\x1B[K";

std::atomic<bool> is_shown = false;
WarningHandler outer_handler = nullptr;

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

std::function<void(std::uint64_t, std::uint64_t)> ProgressLine::for_samples(const char* verb) {
  return [this, verb](std::uint64_t done, std::uint64_t total) {
    if (done == total) return erase();
    show([&] { return cat(verb, ' ', 100 * done / total, "% of ", counted(total, "sample")); });
  };
}

void ProgressLine::erase() {
  if (is_shown.exchange(false)) std::fputs(kEraseLine, stderr);
}

}  // namespace mdsio::cli
