// Declares a command's arguments. This wraps CLI11 so that only one source file includes it: each
// file that does takes ten seconds to compile.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <mdsio/store.h>

namespace CLI {
class App;
}

namespace mdsio::cli {

enum class Need { kOptional, kRequired };

/// Wrong usage that is detected after parsing. The exit status is 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// The targets of the options must live as long as the function given to run().
class Command {
 public:
  explicit Command(CLI::App& app) : app_(&app) {}

  Command subcommand(const std::string& name, const std::string& help);

  /// `name` is "--flag", or "NAME" for a positional argument. T is std::string, std::uint64_t, an
  /// optional of either, or a vector of strings: a flag that can repeat, or the remaining
  /// arguments.
  template <class T>
  Command& option(const std::string& name, T& target, const std::string& help,
                  Need need = Need::kOptional);
  Command& choice(const std::string& name, std::string& target,
                  const std::vector<std::string>& choices, const std::string& help);
  Command& flag(const std::string& name, bool& target, const std::string& help);
  /// Adds --storage-option KEY=VALUE.
  Command& storage(StorageOptions& target, const std::string& name = "--storage-option",
                   const std::string& help = "A setting of the object store; may repeat");
  /// Shown at the end of --help.
  Command& example(const std::string& text);
  /// Sets the command's action, which reports failure by throwing.
  void run(std::function<void()> action);

 private:
  CLI::App* app_;
};

/// Parses `args`, runs the command that they choose, and prints any error.
/// Returns the exit status: 0 done, 1 failed, 2 wrong usage.
int run_program(const std::string& name, const std::string& help,
                const std::vector<std::string>& args, const std::function<void(Command)>& declare);

/// Splits "a,b,c". Throws a UsageError that names `flag` if an item is empty.
std::vector<std::string> split_list(std::string_view text, std::string_view flag);

/// Writes to standard output. Throws StoreError if that fails.
void print(std::string_view text);
/// Writes one line to standard error, with control characters escaped.
void note(std::string_view line);

}  // namespace mdsio::cli
