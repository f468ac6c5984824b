// Where warnings go. Thread-safe.
#pragma once

#include <string>

namespace mdsio {

using WarningHandler = void (*)(const std::string& message);

/// Replaces the handler and returns the old one. The default handler prints to standard error.
WarningHandler set_warning_handler(WarningHandler handler);

/// Passes `message` to the handler, on this thread.
void warn(const std::string& message);

}  // namespace mdsio
