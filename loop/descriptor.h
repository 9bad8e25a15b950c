// An open, non-blocking socket or pipe that operations act on. "weft/loop/socket.h" makes sockets.
//
// One reading operation (read, receive, accept) and one writing operation (write, send, connect)
// may be pending at a time, on one loop. While any is, the descriptor is busy.
//
// Threads: an idle descriptor belongs to no loop. It may be moved to, used on or destroyed on any
// thread, one at a time. A busy one belongs to its operations' loop.
// Lifetime: destruction closes it. Moving or destroying a busy descriptor stops the program; end
// its operations with IoRequest::Close.

#ifndef WEFT_LOOP_DESCRIPTOR_H_
#define WEFT_LOOP_DESCRIPTOR_H_

#include <cstdint>
#include <memory>

#include "weft/loop/host.h"

namespace weft {

class Operation;

// A back end's lasting record of a descriptor, such as its place in an epoll set.
class Registry {
 public:
  virtual ~Registry() = default;
  // Called before `fd` is closed, from any thread, even after the loop is gone.
  virtual void Remove(int fd) = 0;
};

class Descriptor {
 public:
  enum class Kind : uint8_t {
    kTcp,
    kSocket,  // Any other socket.
    kPipe,    // Anything else that can be polled: a pipe, a terminal, an eventfd.
  };

  // For a UDP socket that was bound to serve, or adopted.
  enum class Binding : uint8_t { kNone, kOneAddress, kEveryAddress };

  // A closed descriptor. Operations on it fail with EBADF.
  Descriptor() = default;
  // Takes ownership of `fd`, which is non-blocking and belongs to `host`.
  Descriptor(Host& host, int fd, Kind kind) : host_(&host), fd_(fd), kind_(kind) {}
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  bool is_open() const { return fd_ >= 0; }
  bool busy() const { return reader_ != nullptr || writer_ != nullptr || closer_ != nullptr; }
  // Whether an IoRequest::Close is pending.
  bool closing() const { return closer_ != nullptr; }
  // Whether a read has found the end of the stream, or the connection has been lost.
  bool input_ended() const { return last_read_ == LastRead::kEnd || lost_ != 0; }
  // For calls that Weft does not wrap. Do not read from it or close it.
  int fd() const { return fd_; }
  Kind kind() const { return kind_; }
  // These two are for back ends, and for what makes sockets.
  Binding binding() const { return binding_; }
  void set_binding(Binding binding) { binding_ = binding; }
  Host& host() const { return host_ != nullptr ? *host_ : Host::Kernel(); }

  // Closes an idle descriptor now. Returns 0 or an errno; closing twice is not an error.
  int Close();

 private:
  friend class Backend;
  friend class Loop;

  enum class LastRead : uint8_t { kOther, kBulk, kEnd };

  int Release();

  Host* host_ = nullptr;
  int fd_ = -1;
  Kind kind_ = Kind::kSocket;
  Binding binding_ = Binding::kNone;
  // The errno that the connection was lost with. The kernel tells it once, to a read or a write,
  // and later reads would find only a clean end.
  uint8_t lost_ = 0;
  LastRead last_read_ = LastRead::kOther;
  Operation* reader_ = nullptr;
  Operation* writer_ = nullptr;
  Operation* closer_ = nullptr;
  std::shared_ptr<Registry> registry_;
};

}  // namespace weft

#endif  // WEFT_LOOP_DESCRIPTOR_H_
