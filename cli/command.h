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

struct Subcommand;

/// A command declares its arguments, calls parse(), and then does its work. It fails by throwing.
class Command {
 public:
  Command(CLI::App& app, const std::vector<std::string>& args) : app_(&app), args_(&args) {}

  /// `form` is "--flag", "--flag VALUE" to name the value in the help, or "NAME" for a positional
  /// argument. T is std::string, std::uint64_t, an optional of either, or a vector of strings: a
  /// flag that can repeat, or the remaining arguments.
  template <class T>
  Command& option(const std::string& form, T& target, const std::string& help,
                  Need need = Need::kOptional);
  Command& choice(const std::string& name, std::string& target,
                  const std::vector<std::string>& choices, const std::string& help);
  Command& flag(const std::string& name, bool& target, const std::string& help);
  /// Takes "a,b,c". An empty item is wrong usage.
  Command& list(const std::string& name, std::vector<std::string>& target, const std::string& help);
  Command& dataset(std::string& target) {
    return option("DATASET", target, "A folder or URL", Need::kRequired);
  }
  /// Takes the number of a revision or a tag, and sets one of the targets.
  Command& revision(const std::string& name, std::optional<std::uint64_t>& number, std::string& tag,
                    const std::string& help, Need need = Need::kOptional);
  Command& json(bool& target) { return flag("--json", target, "Report as JSON"); }
  /// Adds --storage-option KEY=VALUE.
  Command& storage(StorageOptions& target, const std::string& name = "--storage-option",
                   const std::string& help = "A setting of the object store; may repeat");
  /// Shown at the end of --help.
  Command& example(const std::string& text);
  /// Fills the targets. Throws for --help and for wrong usage; run_program() handles both.
  void parse();
  /// Instead of parse(): runs the subcommand that the arguments name.
  void dispatch(const std::vector<Subcommand>& subcommands);

 private:
  CLI::App* app_;
  const std::vector<std::string>* args_;
};

struct Subcommand {
  std::string name;
  std::string help;
  std::function<void(Command)> run;
};

/// Runs a command on `args`, and prints any error.
/// Returns the exit status: 0 done, 1 failed, 2 wrong usage.
int run_program(const std::string& name, const std::string& help,
                const std::vector<std::string>& args, const std::function<void(Command)>& run);

/// The bytes that the option `name` gives, if it was given. Throws UsageError.
std::optional<std::uint64_t> size_option(std::string_view name,
                                         const std::optional<std::string>& text);

/// Writes to standard output. Throws StoreError if that fails.
void print(std::string_view text);
/// Writes one line to standard error, with control characters escaped.
void note(std::string_view line);

}  // namespace mdsio::cli
