// A loopback HTTP server that answers the nth request with the nth reply of a script, to the byte.
#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <mdsio/store.h>

#include "base/text.h"

namespace mdsio::test {

struct Reply {
  enum Ending { kKeepAlive, kClose, kStall };
  std::string bytes;
  Ending ending = kKeepAlive;

  /// `headers` are whole lines.
  static Reply of(int status, const std::string& body = "", const std::string& headers = "") {
    return {cat("HTTP/1.1 ", status, " X\r\nContent-Length: ", body.size(), "\r\n", headers, "\r\n",
                body)};
  }
  /// Without its last `missing` bytes.
  Reply cut(std::size_t missing, Ending then = kClose) const {
    return {bytes.substr(0, bytes.size() - missing), then};
  }
};

class ScriptedServer {
 public:
  struct Request {
    std::string head;
    int connection;
  };

  /// Past the end of the script, its last reply repeats.
  explicit ScriptedServer(std::vector<Reply> script)
      : script_(std::move(script)), listener_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (::bind(listener_, generic, size) != 0 || ::listen(listener_, 256) != 0 ||
        ::getsockname(listener_, generic, &size) != 0) {
      throw std::runtime_error("cannot listen");
    }
    host_ = cat("127.0.0.1:", ntohs(address.sin_port));
    acceptor_ = std::thread([this] {
      for (int fd = 0; (fd = ::accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
        connections_.emplace_back(fd, std::thread([this, fd] { serve(fd); }));
      }
    });
  }
  ScriptedServer(const ScriptedServer&) = delete;
  ScriptedServer& operator=(const ScriptedServer&) = delete;
  ~ScriptedServer() {
    ::shutdown(listener_, SHUT_RDWR);
    acceptor_.join();
    for (auto& [fd, thread] : connections_) {
      ::shutdown(fd, SHUT_RDWR);
      thread.join();
      ::close(fd);
    }
    ::close(listener_);
  }

  const std::string& host() const { return host_; }
  std::string url() const { return "http://" + host_; }
  std::vector<Request> requests() const {
    const std::lock_guard lock(mutex_);
    return requests_;
  }
  std::string head(std::size_t i) const { return requests().at(i).head; }

 private:
  static bool receive(int fd, std::string& head) {
    for (char c = 0; !head.ends_with("\r\n\r\n"); head += c) {
      if (::recv(fd, &c, 1, 0) != 1) return false;
    }
    const std::size_t at = head.find("Content-Length: ");
    if (at == std::string::npos || head.find("100-continue") != std::string::npos) return true;
    std::string body(std::stoul(head.substr(at + 16)), '\0');
    return body.empty() || ::recv(fd, body.data(), body.size(), MSG_WAITALL) > 0;
  }

  void serve(int fd) {
    for (std::string head; receive(fd, head); head.clear()) {
      std::unique_lock lock(mutex_);
      const Reply& reply = script_[std::min(requests_.size(), script_.size() - 1)];
      requests_.push_back({head, fd});
      lock.unlock();
      ::send(fd, reply.bytes.data(), reply.bytes.size(), MSG_NOSIGNAL);
      if (reply.ending == Reply::kClose) ::shutdown(fd, SHUT_RDWR);
      if (reply.ending != Reply::kKeepAlive) return;
    }
  }

  std::vector<Reply> script_;
  int listener_;
  std::string host_;
  std::thread acceptor_;
  std::vector<std::pair<int, std::thread>> connections_;
  mutable std::mutex mutex_;
  std::vector<Request> requests_;
};

inline std::shared_ptr<Store> open(const ScriptedServer& server, Settings settings = {}) {
  return Location(server.url() + "/d").open({std::move(settings)});
}

}  // namespace mdsio::test
