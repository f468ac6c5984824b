#include "store/remote/command.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/file.h"
#include "store/remote/bounded_wait.h"

namespace mdsio::net {
namespace {

constexpr std::size_t kMaxOutput = 1 << 20;

std::vector<char*> null_terminated(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// A child process. The destructor kills it if it is still running.
class Child {
 public:
  Child(const Command& command, int output) {
    std::vector<std::string> entries;
    for (const auto& [name, value] : command.environment.value_or(Settings())) {
      entries.push_back(cat(name, '=', value));
    }
    const std::vector<char*> words = null_terminated(command.words);
    const std::vector<char*> variables = null_terminated(entries);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    // Our standard input may be the data that is being appended.
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    const int error = posix_spawn(&id_, words[0], &actions, nullptr, words.data(),
                                  command.environment ? variables.data() : environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw_system_error(error, words[0], "run");
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (ended()) return;
    ::kill(id_, SIGKILL);
    TEMP_FAILURE_RETRY(::waitpid(id_, nullptr, 0));
  }

  // If the host program reaps children itself, the status is lost and counts as success.
  bool ended() { return ended_ = ended_ || ::waitpid(id_, &status_, WNOHANG) != 0; }
  bool succeeded() const { return status_ == 0; }

 private:
  pid_t id_ = 0;
  int status_ = 0;
  bool ended_ = false;
};

}  // namespace

std::optional<std::string> run_command(const Command& command, Milliseconds timeout) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_system_error(errno, command.words[0], "run");
  const File reading(ends[0], "a pipe");
  // We keep the write end open, so the wait ends when the command exits, not at end of file.
  const File writing(ends[1], "a pipe");
  Child child(command, writing.fd());
  BoundedWait wait(cat("credentials from ", command.name), BoundedWait::Clock::now() + timeout);
  std::string output;
  while (wait.may_go_on()) {
    if (output.size() > kMaxOutput) throw AccessDenied(cat(command.name, " prints too much"));
    const bool ended = child.ended();
    if (pollfd ready{reading.fd(), POLLIN}; ::poll(&ready, 1, ended ? 0 : 5) > 0) {
      std::array<char, 4096> chunk{};
      const ssize_t count = ::read(reading.fd(), chunk.data(), chunk.size());
      if (count > 0) output.append(chunk.data(), count);
    } else if (ended) {
      return child.succeeded() ? std::optional(output) : std::nullopt;
    }
  }
  throw StoreError(cat(command.name, " did not end within the setting timeout"));
}

}  // namespace mdsio::net
