// Runs the external commands that print credentials.
#pragma once

#include "store/http/transfer.h"

namespace mdsio::net {

struct Command {
  std::string name;                     ///< For messages, since the words may hold a secret.
  std::vector<std::string> words;       ///< The first is the program's path.
  std::optional<Settings> environment;  ///< By default, that of this process.

  static Command shell(std::string name, std::string line) {
    return {std::move(name), {"/bin/sh", "-c", std::move(line)}};
  }
};

/// What the command prints. Nothing if it fails. Kills it and throws StoreError after `timeout`.
std::optional<std::string> run_command(const Command& command, Milliseconds timeout);

}  // namespace mdsio::net
