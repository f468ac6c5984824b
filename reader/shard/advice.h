// For the warnings that suggest a command.
#pragma once

#include <string>

#include "base/text.h"

namespace mdsio {

/// The dataset at `url`, as the argument of a command that writes there.
inline std::string argument_for_writing(const std::string& url) {
  const bool is_read_only = url.starts_with("http") || url.starts_with("hf://");
  return is_read_only ? "FOLDER_OR_BUCKET_THAT_IS_SERVED" : shell_word(url);
}

}  // namespace mdsio
