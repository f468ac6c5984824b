#include <atomic>
#include <cstdio>

#include <mdsio/warning.h>

#include "base/text.h"

namespace mdsio {
namespace {

void print_warning(const std::string& message) {
  std::fputs(cat("mdsio: warning: ", printable(message), '\n').c_str(), stderr);
}

std::atomic<WarningHandler> current_handler = print_warning;

}  // namespace

WarningHandler set_warning_handler(WarningHandler handler) {
  return current_handler.exchange(handler);
}

void warn(const std::string& message) { current_handler.load()(message); }

}  // namespace mdsio
