// Runs a built program and talks to it as a user would, with plain blocking calls and none of Weft.

#ifndef WEFT_TOOLS_TESTING_PROGRAM_H_
#define WEFT_TOOLS_TESTING_PROGRAM_H_

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/loop/unique_fd.h"

namespace weft::testing {

class Program {
 public:
  // `command[0]` is on PATH, or a path from the repository's root. Each of `environment` is
  // "NAME=value".
  explicit Program(std::vector<std::string> command, std::vector<std::string> environment = {});
  // Kills it if it is still running.
  ~Program();

  // Its standard output and error, together.
  std::string ReadLine();
  std::string ReadRest();
  // Reads a line that has an address in it, and returns the port.
  uint16_t ReadPort();
  const std::string& last_line() const { return last_line_; }

  pid_t pid() const { return pid_; }
  void Signal(int signal) const;
  // Its exit code, or minus the signal that ended it.
  int Wait();
  // A number from /proc/PID/status, such as "VmHWM".
  int64_t Status(std::string_view field) const;

 private:
  pid_t pid_ = -1;
  UniqueFd output_;
  std::string last_line_;
};

// Flags for the tools, so that a slow machine makes one neither report a stall nor cut a drain
// short.
inline constexpr char kNoStalls[] = "--stall_threshold=inf";
inline constexpr char kFullDrain[] = "--grace_period=inf";

// Runs a command line with /bin/sh, and returns all that it printed.
std::string Shell(const std::string& script, std::vector<std::string> environment = {});
// Whether a program is on PATH. The pinned environment has all those that tests use.
bool Installed(const std::string& program);

// A loopback TCP connection.
class Client {
 public:
  explicit Client(uint16_t port);
  explicit Client(UniqueFd socket) : socket_(std::move(socket)) {}

  bool connected() const { return static_cast<bool>(socket_); }
  void Send(std::string_view bytes);
  void CloseWrite();
  void Reset();
  // Short only if the connection ends.
  std::string Receive(size_t size);
  std::string ReceiveRest() { return Receive(static_cast<size_t>(-1)); }
  // Of the receive that ended the connection. 0 for a clean close.
  int error() const { return error_; }

 private:
  UniqueFd socket_;
  int error_ = 0;
};

// A loopback listener on a free port.
class Acceptor {
 public:
  // One that is not `listening` refuses clients, and keeps others from taking the port.
  explicit Acceptor(bool listening = true);

  uint16_t port() const { return port_; }
  Client Accept();

 private:
  UniqueFd socket_;
  uint16_t port_ = 0;
};

}  // namespace weft::testing

#endif  // WEFT_TOOLS_TESTING_PROGRAM_H_
