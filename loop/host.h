// The machine that a loop runs on: socket set-up, the wall clock and randomness.
//
// Weft reaches these only through this interface, so that a simulated back end can supply its own.
// Programs get it from Loop::host(), and mostly use it through "weft/loop/socket.h".
//
// Threads: any. No call blocks.
// Lifetime: a host outlives its loops and descriptors.

#ifndef WEFT_LOOP_HOST_H_
#define WEFT_LOOP_HOST_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/time/time.h"
#include "weft/loop/address.h"
#include "weft/loop/result.h"

namespace weft {

enum class PeerState : uint8_t {
  kOpen,
  kEnded,  // It sends no more. Over TCP, a close and a half-close both look like this.
  kGone,   // Nothing more can reach it, as after a reset.
};

struct DescriptorUse {
  size_t open = 0;
  size_t limit = SIZE_MAX;
};

class Host {
 public:
  // The real machine.
  static Host& Kernel();

  virtual ~Host() = default;

  // As the system calls of the same names. Each `int` returned is 0 or an errno. New sockets are
  // non-blocking and close-on-exec.
  virtual Result<int> Socket(int family, int type) = 0;
  virtual int Bind(int fd, const SocketAddress& address) = 0;
  virtual int Listen(int fd, int backlog) = 0;
  virtual int Shutdown(int fd, int how) = 0;
  virtual int Close(int fd) = 0;
  virtual int SetOption(int fd, int level, int name, const void* value, socklen_t size) = 0;
  virtual int GetOption(int fd, int level, int name, void* value, socklen_t size) = 0;
  virtual Result<SocketAddress> LocalAddress(int fd) = 0;
  virtual Result<SocketAddress> PeerAddress(int fd) = 0;
  // The bytes written to a TCP socket that its peer has not acknowledged.
  virtual size_t Undelivered(int fd) = 0;
  // Whether a read would finish at once: with bytes, the end of the stream or an error.
  virtual bool HasInput(int fd) = 0;
  // What is known of a connection's other end, even while input from it is unread.
  virtual PeerState StateOfPeer(int /*fd*/) { return PeerState::kOpen; }

  // Of the whole process. Before Linux 6.2, or without /proc, `open` is 0.
  virtual DescriptorUse CountDescriptors() { return {}; }

  // Asked before using something of the real machine that this interface does not cover, such as
  // "a child process". Returns 0, or in a simulation ENOTSUP.
  virtual int AllowReal(std::string_view what) = 0;

  // The calendar time. Deadlines use Loop::Now() instead.
  virtual absl::Time WallTime() = 0;
  // 64 random bits. This is a system call: to draw many, seed a generator with it.
  virtual uint64_t Random() = 0;
};

}  // namespace weft

#endif  // WEFT_LOOP_HOST_H_
