#include "cli/command.h"

#include <CLI/CLI.hpp>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>

#include <mdsio/warning.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/suggest.h"
#include "maintain/restorer.h"

namespace mdsio::cli {
namespace {

// The reader of standard output has closed it, as `head` does. The command then exits with 0.
struct OutputClosed : std::exception {};

std::uint64_t parse_number(const std::string& name, const std::string& text) {
  try {
    return parse_count(text);
  } catch (const InvalidArgument& error) {
    throw UsageError(cat(name, ": ", error.what()));
  }
}

void report(const std::string& program, std::string_view message) {
  std::string lead = program + ": ";
  for (std::size_t end = 0; end != std::string_view::npos; message.remove_prefix(end + 1)) {
    end = message.find('\n');
    note(cat(lead, message.substr(0, end)));
    lead.assign(lead.size(), ' ');
  }
}

// A mistyped option comes first, since it explains a missing one and any stray value.
std::string describe_error(const CLI::App& app, const CLI::ParseError& error) {
  const auto chosen = app.get_subcommands();
  const CLI::App& command = chosen.empty() ? app : *chosen.front();
  for (const std::string& arg : app.remaining(true)) {
    if (!arg.starts_with("--") || arg == "--") continue;
    std::vector<std::string> known;
    for (const CLI::Option* option : command.get_options()) {
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
    }
    const std::string name = arg.substr(0, arg.find('='));
    if (std::ranges::count(known, name) != 0) continue;
    return cat("unknown argument ", quote(name), suggest(name, known));
  }
  const auto unknown = app.remaining();
  return unknown.empty() ? error.what() : "unknown argument " + quote(unknown.front());
}

int run_with_usage(CLI::App& app, const std::function<void()>& run) {
  const auto wrong_usage = [&](std::string_view message) {
    const auto chosen = app.get_subcommands();
    report(app.get_name(),
           cat(message, "\nSee `", app.get_name(),
               chosen.empty() ? "" : ' ' + chosen.front()->get_name(), " --help`."));
    return 2;
  };
  try {
    run();
    return 0;
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text, text);
    print(text.str());
    return 0;
  } catch (const CLI::ParseError& error) {
    return wrong_usage(describe_error(app, error));
  } catch (const UsageError& error) {
    return wrong_usage(error.what());
  }
}

}  // namespace

template <class T>
Command& Command::option(const std::string& form, T& target, const std::string& help, Need need) {
  const std::string name = form.substr(0, form.find(' '));
  CLI::Option* option = nullptr;
  if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    option =
        app_->add_option_function<T>(name, [&target](const T& values) { target = values; }, help);
    if (name.starts_with('-')) option->allow_extra_args(false);
  } else {
    constexpr bool kIsText = std::is_assignable_v<T&, const std::string&>;
    option = app_->add_option_function<std::string>(
        name,
        [&target, name](const std::string& text) {
          if constexpr (kIsText) {
            target = text;
          } else {
            target = parse_number(name, text);
          }
        },
        help);
    if (!kIsText) option->type_name("N");
  }
  if (name != form) option->type_name(form.substr(name.size() + 1));
  option->required(need == Need::kRequired);
  return *this;
}

template Command& Command::option(const std::string&, std::string&, const std::string&, Need);
template Command& Command::option(const std::string&, std::uint64_t&, const std::string&, Need);
template Command& Command::option(const std::string&, std::optional<std::string>&,
                                  const std::string&, Need);
template Command& Command::option(const std::string&, std::optional<std::uint64_t>&,
                                  const std::string&, Need);
template Command& Command::option(const std::string&, std::vector<std::string>&, const std::string&,
                                  Need);

Command& Command::revision(const std::string& name, std::optional<std::uint64_t>& number,
                           std::string& tag, const std::string& help, Need need) {
  const auto take = [&number, &tag, name](const std::string& text) {
    if (is_revision_number(text)) {
      number = parse_number(name, text);
    } else {
      tag = text;
    }
  };
  app_->add_option_function<std::string>(name, take, help)
      ->type_name("N|TAG")
      ->required(need == Need::kRequired);
  return *this;
}

Command& Command::choice(const std::string& name, std::string& target,
                         const std::vector<std::string>& choices, const std::string& help) {
  app_->add_option(name, target, help)->check(CLI::IsMember(choices));
  return *this;
}

Command& Command::flag(const std::string& name, bool& target, const std::string& help) {
  app_->add_flag(name, target, help);
  return *this;
}

Command& Command::list(const std::string& name, std::vector<std::string>& target,
                       const std::string& help) {
  const auto take = [&target, name](const std::string& text) {
    for (std::size_t at = 0; at <= text.size();) {
      const std::size_t end = std::min(text.find(',', at), text.size());
      if (end == at) throw UsageError(cat(name, ": ", quote(text), " has an empty item"));
      target.push_back(text.substr(at, end - at));
      at = end + 1;
    }
  };
  app_->add_option_function<std::string>(name, take, help);
  return *this;
}

Command& Command::storage(StorageOptions& target, const std::string& name,
                          const std::string& help) {
  const auto take = [&target, name](const std::vector<std::string>& settings) {
    for (const std::string& setting : settings) {
      const std::size_t equals = setting.find('=');
      if (equals == std::string::npos) throw UsageError(name + " takes KEY=VALUE");
      target.settings[setting.substr(0, equals)] = setting.substr(equals + 1);
    }
  };
  app_->add_option_function<std::vector<std::string>>(name, take, help)
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  return *this;
}

Command& Command::example(const std::string& text) {
  // Newer versions of CLI11 would break a long example into lines that do not run.
  const auto keep_lines = [](auto& formatter) {
    if constexpr (requires { formatter.enable_footer_formatting(false); }) {
      formatter.enable_footer_formatting(false);
    }
  };
  keep_lines(*app_->get_formatter());
  app_->footer("Example:\n  " + CLI::detail::find_and_replace(text, "\n", "\n  "));
  return *this;
}

void Command::parse() {
  CLI::App* program = app_->get_parent() != nullptr ? app_->get_parent() : app_;
  program->parse(std::vector(args_->rbegin(), args_->rend()));
}

void Command::dispatch(const std::vector<Subcommand>& subcommands) {
  app_->require_subcommand(1);
  std::vector<std::string> names;
  for (const Subcommand& each : subcommands) {
    app_->add_subcommand(each.name, each.help);
    names.push_back(each.name);
  }
  if (!args_->empty() && !args_->front().starts_with('-') &&
      std::ranges::count(names, args_->front()) == 0) {
    throw UsageError(
        cat("unknown command ", quote(args_->front()), suggest(args_->front(), names)));
  }
  for (const std::string& arg : *args_) {
    const auto chosen = std::ranges::find(subcommands, arg, &Subcommand::name);
    if (chosen != subcommands.end()) return chosen->run({*app_->get_subcommand(arg), *args_});
  }
  parse();
}

int run_program(const std::string& name, const std::string& help,
                const std::vector<std::string>& args, const std::function<void(Command)>& run) {
  // With these ignored, the write fails with an error that we can report.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  set_warning_handler([](const std::string& message) { note("warning: " + message); });
  try {
    CLI::App app(help, name);
    app.set_version_flag("--version", name + " " MDSIO_VERSION);
    return run_with_usage(app, [&] { run(Command(app, args)); });
  } catch (const OutputClosed&) {
    return 0;
  } catch (const std::bad_alloc&) {
    report(name, "out of memory");
  } catch (const std::exception& error) {
    report(name, error.what());
  }
  return 1;
}

std::optional<std::uint64_t> size_option(std::string_view name,
                                         const std::optional<std::string>& text) {
  try {
    return text ? std::optional(parse_size(*text)) : std::nullopt;
  } catch (const InvalidArgument& error) {
    throw UsageError(cat(name, ": ", error.what()));
  }
}

void print(std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(STDOUT_FILENO, text.data(), text.size()));
    if (count < 0 && errno == EPIPE) throw OutputClosed();
    if (count < 0) throw_system_error(errno, "standard output", "write");
    text.remove_prefix(count);
  }
}

void note(std::string_view line) { std::fputs((printable(line) + '\n').c_str(), stderr); }

}  // namespace mdsio::cli
