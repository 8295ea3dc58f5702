#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "os/process.h"

namespace ingot::os {
namespace {

/// A socket, because writing to a pipe whose reader has died would raise SIGPIPE.
class SocketChannel final : public Channel {
 public:
  SocketChannel(int socket, pid_t child) : socket_(socket), child_(child) {}
  SocketChannel(const SocketChannel&) = delete;
  SocketChannel& operator=(const SocketChannel&) = delete;

  ~SocketChannel() override {
    shutdown(socket_, SHUT_RDWR);  // A fork of this process may hold the socket too.
    ::close(socket_);
    while (child_ != 0 && waitpid(child_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  bool send(std::string_view message) override {
    const uint64_t size = message.size();
    return send_all({reinterpret_cast<const char*>(&size), sizeof size}) && send_all(message);
  }

  std::optional<std::string> receive() override {
    uint64_t size = 0;
    if (!receive_all(reinterpret_cast<char*>(&size), sizeof size)) return std::nullopt;
    std::string message(size, '\0');
    if (!receive_all(message.data(), size)) return std::nullopt;
    return message;
  }

 private:
  bool send_all(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t sent = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno != EINTR) return false;
      if (sent > 0) bytes.remove_prefix(sent);
    }
    return true;
  }

  bool receive_all(char* bytes, size_t count) const {
    for (size_t done = 0; done < count;) {
      const ssize_t received = recv(socket_, bytes + done, count - done, 0);
      if (received == 0 || (received < 0 && errno != EINTR)) return false;
      if (received > 0) done += received;
    }
    return true;
  }

  int socket_;
  pid_t child_;
};

}  // namespace

std::unique_ptr<Channel> start_child(const Path& program, const std::string& argument) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return nullptr;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);  // Ctrl-C is for the parent.

  std::string words[] = {program.string(), argument};
  char* const arguments[] = {words[0].data(), words[1].data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, &attributes, arguments, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  ::close(ends[1]);
  if (error == 0) return std::make_unique<SocketChannel>(ends[0], child);
  ::close(ends[0]);
  errno = error;
  return nullptr;
}

std::unique_ptr<Channel> channel_to_parent() {
  return std::make_unique<SocketChannel>(STDIN_FILENO, 0);
}

}  // namespace ingot::os
