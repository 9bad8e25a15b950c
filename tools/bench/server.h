// A server process under measurement, and the plain sockets that reach it. None of this uses Weft.

#ifndef WEFT_TOOLS_BENCH_SERVER_H_
#define WEFT_TOOLS_BENCH_SERVER_H_

#include <sched.h>
#include <sys/types.h>

#include <cstdint>
#include <ctime>
#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace weft::bench {

// Throws std::runtime_error unless `ok`.
void Check(bool ok, const char* what);
int64_t Nanos(clockid_t clock = CLOCK_MONOTONIC);

class Socket {
 public:
  // Non-blocking, or closed if that fails. Closing resets it, so that no TIME_WAIT entry is left to
  // slow the next round.
  static Socket Connect(uint16_t port);
  // On a free port of 127.0.0.1.
  static Socket Listen();

  Socket() = default;
  explicit Socket(int fd) : fd_(fd) {}
  Socket(Socket&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Socket& operator=(Socket other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Socket();

  int fd() const { return fd_; }
  uint16_t port() const;

 private:
  int fd_ = -1;
};

// The command that starts a server on a port. That process must do the serving itself.
using Command = std::function<std::vector<std::string>(const std::string& port)>;

class Server {
 public:
  // Returns once it listens. If `pinned`, it has one core and the calling thread another, until it
  // is destroyed. Its output goes to the file `log`.
  Server(const Command& command, const std::string& log, bool pinned);
  Server(const Server&) = delete;
  ~Server() { Stop(); }

  uint16_t port() const { return port_; }
  int64_t CpuNanos() const { return Nanos(clock_); }
  // Resident bytes, page tables included.
  double Memory() const;

 private:
  void Stop();

  const uint16_t port_ = Socket::Listen().port();
  pid_t pid_ = -1;
  clockid_t clock_ = 0;
  cpu_set_t cores_;
};

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_SERVER_H_
