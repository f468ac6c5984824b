// Runs the external commands that print credentials.
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/file.h"
#include "base/wait.h"
#include "store/remote/credentials.h"

namespace mdsio::net {
namespace {

constexpr std::size_t kMaxOutput = 1 << 20;

// A child shell. The destructor kills it if it is still running.
class Shell {
 public:
  Shell(const std::string& command, int output) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    // Our standard input may be the data that is being appended.
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    const std::array<const char*, 4> words = {"sh", "-c", command.c_str(), nullptr};
    const int error =
        posix_spawn(&id_, "/bin/sh", &actions, nullptr, const_cast<char**>(words.data()), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw_system_error(error, "/bin/sh", "run");
  }
  Shell(const Shell&) = delete;
  Shell& operator=(const Shell&) = delete;
  ~Shell() {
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

std::optional<std::string> run_command(const std::string& command, Milliseconds timeout) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_system_error(errno, "/bin/sh", "run");
  const File reading(ends[0], "a pipe");
  // We keep the write end open, so the wait ends when the command exits, not at end of file.
  const File writing(ends[1], "a pipe");
  Shell shell(command, writing.fd());
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  std::string output;
  while (std::chrono::steady_clock::now() < deadline && output.size() < kMaxOutput) {
    check_interrupt();
    const bool ended = shell.ended();
    if (pollfd ready{reading.fd(), POLLIN}; ::poll(&ready, 1, ended ? 0 : 5) > 0) {
      std::array<char, 4096> chunk{};
      const ssize_t count = ::read(reading.fd(), chunk.data(), chunk.size());
      if (count > 0) output.append(chunk.data(), count);
    } else if (ended) {
      return shell.succeeded() ? std::optional(output) : std::nullopt;
    }
  }
  throw StoreError("the command did not end in time");
}

}  // namespace mdsio::net
