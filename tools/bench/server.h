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

struct Ports {
  std::string own;
  std::string upstream;  // Where a proxy passes its connections.
};

// What starts a server. That process must do the serving itself.
using Command = std::function<std::vector<std::string>(const Ports&)>;

// Keeps the calling thread on the nth of its cores, if it has that many.
class Pin {
 public:
  explicit Pin(int index);
  Pin(const Pin&) = delete;
  ~Pin() { sched_setaffinity(0, sizeof before_, &before_); }

 private:
  cpu_set_t before_;
};

class Server {
 public:
  // Returns once it listens. If `pinned`, it keeps to the first core. Its output goes to the file
  // `log`.
  Server(const Command& command, const std::string& log, bool pinned);
  Server(const Server&) = delete;
  ~Server() { Stop(); }

  uint16_t port() const { return port_; }
  bool pinned() const { return pinned_; }
  const Socket& upstream() const { return upstream_; }
  int64_t CpuNanos() const { return Nanos(clock_); }
  // Resident bytes, page tables included.
  double Memory() const;

 private:
  void Stop();

  const bool pinned_;
  const Socket upstream_ = Socket::Listen();
  const uint16_t port_ = Socket::Listen().port();
  pid_t pid_ = -1;
  clockid_t clock_ = 0;
};

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_SERVER_H_
