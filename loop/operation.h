// One piece of I/O. An IoRequest says what to do, and an Operation is the memory that tracks it:
//
//   loop.Start(read_, IoRequest::Read(socket_, buffer_), [this](IoResult n) { OnRead(n); });
//
// A started operation completes exactly once, on its loop's thread, and never inside the call that
// started it. Success beats cancellation: ECANCELED means that nothing was transferred.
//
// Threads: the loop's thread while it is pending, any one at a time otherwise.
// Lifetime: the operation, and everything its request points to, stay in place until the callback
// begins. The callback may destroy or restart it. Destroying it earlier stops the program.

#ifndef WEFT_LOOP_OPERATION_H_
#define WEFT_LOOP_OPERATION_H_

#include <poll.h>
#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "weft/loop/address.h"
#include "weft/loop/callback.h"
#include "weft/loop/descriptor.h"
#include "weft/loop/result.h"
#include "weft/loop/unique_fd.h"
#include "weft/queue/list.h"
#include "weft/queue/require.h"

namespace weft {

class Loop;

// What travels with a message, besides its bytes.
struct Envelope {
  // The sender, or the destination. Leave it empty to send on a connected socket.
  SocketAddress address;
  // For Unix sockets: at most 253. The sender's stay open. The receiver's are close-on-exec.
  std::vector<UniqueFd> descriptors;
  // The datagram did not fit the buffer, or descriptors were dropped at the process's limit.
  bool truncated = false;
};

// One of a batch of datagrams.
struct IncomingDatagram {
  std::string_view bytes() const { return {buffer.data(), size}; }

  std::span<char> buffer;  // The caller's. The rest is set on receiving.
  size_t size = 0;
  SocketAddress from;
  bool truncated = false;
};

struct OutgoingDatagram {
  std::string_view bytes;
  SocketAddress to;  // Empty on a connected socket.
};

struct IoRequest {
  // Gives the number of bytes read, at least 1, or 0 at the end of the stream. A connection that
  // was lost never gives 0: the error repeats, even if a write was told of it first.
  static IoRequest Read(Descriptor& from, std::span<char> buffer) {
    return {.kind = Kind::kRead, .descriptor = &from, .data = buffer.data(), .size = buffer.size()};
  }

  // Ends when a read would not wait. It needs no buffer, and counts as the descriptor's reader.
  static IoRequest Readable(Descriptor& from) {
    return {.kind = Kind::kReadable, .descriptor = &from};
  }

  // Gives the number of bytes written, which may be fewer than offered. Never raises SIGPIPE.
  // Until it completes they may not have been sent, so wait for that before ShutdownWrite.
  static IoRequest Write(Descriptor& to, std::string_view bytes) {
    return {.kind = Kind::kWrite,
            .descriptor = &to,
            .data = const_cast<char*>(bytes.data()),
            .size = bytes.size()};
  }
  static IoRequest WriteVector(Descriptor& to, absl::Span<const iovec> pieces) {
    return {.kind = Kind::kWriteVector,
            .descriptor = &to,
            .data = const_cast<iovec*>(pieces.data()),
            .size = pieces.size()};
  }

  // One datagram, or the next bytes of a Unix stream, with its envelope. Gives the number of bytes
  // stored. An empty datagram gives 0.
  static IoRequest Receive(Descriptor& socket, std::span<char> buffer, Envelope& envelope) {
    IoRequest request = Read(socket, buffer);
    request.kind = Kind::kReceive;
    request.detail = &envelope;
    return request;
  }
  // A datagram is sent whole or not at all. Descriptors need at least one byte with them. If a
  // Unix socket that is named in the envelope is full, this gives ENOBUFS; connect to it to wait.
  static IoRequest Send(Descriptor& socket, std::string_view bytes, const Envelope& envelope) {
    IoRequest request = Write(socket, bytes);
    request.kind = Kind::kSend;
    request.detail = const_cast<Envelope*>(&envelope);
    return request;
  }

  // These move at least one datagram and at most 64, in one system call, and give how many.
  static IoRequest ReceiveBatch(Descriptor& socket, std::span<IncomingDatagram> batch) {
    return {.kind = Kind::kReceiveBatch,
            .descriptor = &socket,
            .data = batch.data(),
            .size = batch.size()};
  }
  static IoRequest SendBatch(Descriptor& socket, std::span<const OutgoingDatagram> batch) {
    return {.kind = Kind::kSendBatch,
            .descriptor = &socket,
            .data = const_cast<OutgoingDatagram*>(batch.data()),
            .size = batch.size()};
  }

  // Puts the next connection in `accepted`, and its address in `peer` unless that is null.
  static IoRequest Accept(Descriptor& listener, Descriptor& accepted,
                          SocketAddress* peer = nullptr) {
    return {.kind = Kind::kAccept, .descriptor = &listener, .data = &accepted, .detail = peer};
  }

  // After a failed or cancelled connect, the socket is only good for closing. A TCP socket that
  // reaches itself gives ECONNREFUSED.
  static IoRequest Connect(Descriptor& socket, const SocketAddress& to) {
    return {
        .kind = Kind::kConnect, .descriptor = &socket, .detail = const_cast<SocketAddress*>(&to)};
  }

  // Waits for `events` (POLLIN, POLLOUT, POLLPRI, POLLRDHUP) on a descriptor that Weft does not
  // own, and gives those that are ready, with POLLERR and POLLHUP. It is level-triggered. Any
  // number may wait on one descriptor, and all but the first take a spare one meanwhile. Closing
  // `fd` does not end the wait.
  static IoRequest Poll(int fd, unsigned events) {
    return {.kind = Kind::kPoll, .fd = fd, .size = events};
  }

  // One transfer or sync on a file, for a loop that `carries_files`; others give ENOTSUP. Any
  // number may be pending. One that the kernel could not take gives ECANCELED. Programs use
  // FileRequest, which works on every loop.
  static IoRequest ReadFile(int fd, absl::Span<const iovec> into, const int64_t& offset) {
    return {.kind = Kind::kReadFile,
            .fd = fd,
            .data = const_cast<iovec*>(into.data()),
            .size = into.size(),
            .detail = const_cast<int64_t*>(&offset)};
  }
  static IoRequest WriteFile(int fd, absl::Span<const iovec> from, const int64_t& offset) {
    IoRequest request = ReadFile(fd, from, offset);
    request.kind = Kind::kWriteFile;
    return request;
  }
  static IoRequest SyncFile(int fd, bool data_only) {
    return {.kind = data_only ? Kind::kSyncFileData : Kind::kSyncFile, .fd = fd};
  }

  // Cancels the descriptor's pending operations, and closes it once they have completed. It cannot
  // itself be cancelled.
  static IoRequest Close(Descriptor& descriptor) {
    return {.kind = Kind::kClose, .descriptor = &descriptor};
  }

  // The rest is for back ends.

  enum class Kind : uint8_t {
    kRead,
    kReadable,
    kReceive,
    kReceiveBatch,
    kAccept,
    kReap,  // `descriptor` is a pidfd, and `data` a siginfo_t.
    kWrite,
    kWriteVector,
    kSend,
    kSendBatch,
    kConnect,
    kClose,
    kPoll,  // From here on, `fd` is the caller's and there is no `descriptor`.
    kReadFile,
    kWriteFile,
    kSyncFile,
    kSyncFileData,
  };

  // "read", "accept" and so on.
  const char* name() const;
  bool reads() const { return kind < Kind::kWrite; }
  bool on_file() const { return kind >= Kind::kReadFile; }

  Kind kind = Kind::kClose;
  bool on_thread = false;  // For a file: the kernel does not even try it on the loop's thread.
  int fd = -1;             // Set from `descriptor` when started.
  Descriptor* descriptor = nullptr;
  void* data = nullptr;
  size_t size = 0;
  void* detail = nullptr;
};

class Operation : private ListNode<> {
 public:
  Operation() = default;
  ~Operation() { WEFT_REQUIRE(!pending(), "an operation cannot be destroyed before it completes"); }

  // True from its start until its callback begins.
  bool pending() const { return loop_ != nullptr; }

 private:
  friend class Backend;
  friend class List<Operation>;
  friend class Loop;

  Loop* loop_ = nullptr;
  IoRequest request_;
  IoResult result_ = 0;
  Callback<IoResult> done_;
  int scratch_ = 0;  // The back end's.
  bool finished_ = false;
  bool cancelled_ = false;
};

}  // namespace weft

#endif  // WEFT_LOOP_OPERATION_H_
