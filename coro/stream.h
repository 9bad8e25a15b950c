// A two-way stream of bytes: a TCP connection, a pipe, an in-memory pair.
//
// Threads: fibers only, except Abort and destruction. An idle stream may be moved to, used on or
// destroyed on any loop. One reader and one writer may wait at a time, on one loop.
// Lifetime: the destructor closes without waiting. Destroying or moving a stream that a fiber is
// waiting on stops the program; use Close to end such waits.

#ifndef WEFT_CORO_STREAM_H_
#define WEFT_CORO_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "weft/coro/pending_calls.h"
#include "weft/loop/host.h"

namespace weft {

class Stream {
 public:
  virtual ~Stream() = default;

  // Reads at least one byte into `buffer`, which is not empty, or returns 0 at the end of the
  // stream. Cancelling loses no bytes, and the stream stays usable.
  absl::StatusOr<size_t> Read(std::span<char> buffer);

  // Waits until input or the end has come, so that the caller needs no buffer meanwhile. It counts
  // as a read, and as harmless to cancel. It may return early: at once, for a stream that cannot
  // tell.
  absl::Status WaitForInput();

  // Everything up to the end of the stream. More than `max_size` bytes is ResourceExhausted. An
  // error, or cancelling, drops what it had read.
  absl::StatusOr<std::string> ReadToEnd(size_t max_size);

  // Writes everything. If it fails or is cancelled, some part may have been sent: the stream is
  // then aborted, as below.
  absl::Status WriteAll(std::string_view bytes) { return WritePieces({&bytes, 1}); }
  // The same for several pieces, in as few system calls as possible.
  absl::Status WritePieces(absl::Span<const std::string_view> pieces);

  // Writes at least one byte, unless there is none, and returns how many. Unlike the two above, it
  // can be cancelled without harm, provided that the next write begins with the same bytes.
  absl::StatusOr<size_t> WriteSome(std::string_view bytes);

  // Half-closes: the peer reads the end of the stream, and reading still works.
  absl::Status CloseWrite();

  // Marks what was written as incomplete. Later writes and CloseWrite fail, and closing resets the
  // connection, so that the peer cannot take a truncated reply for a whole one. Pipes and Unix
  // sockets have no reset: their peer sees a plain end.
  void Abort();

  // For a layer over this stream that is destroyed with `bytes` unsent, since a destructor cannot
  // wait. It aborts the stream. But the socket or pipe beneath keeps the bytes, so that net::Serve
  // can still send them if its handler returns OK.
  void Strand(std::string bytes);

  // The same for bytes that only mark a clean end, as TLS's close_notify does. It aborts nothing,
  // and a later write drops them.
  virtual void LeaveGoodbye(std::string&&) {}

  // Cancels any pending read and write, waits for them to return, and closes. It ignores
  // cancellation itself. Closing again only waits for that.
  absl::Status Close();

  // Whether CloseWrite has succeeded.
  bool write_closed() const { return write_closed_; }

  // Whether later writes will fail, after Abort or a failed write.
  bool aborted() const { return health_ != Health::kGood; }

  // How many written bytes the peer has yet to acknowledge, or 0 if the stream cannot tell.
  virtual size_t Undelivered() const { return 0; }
  // Without reading, at the price of a system call. kOpen if the stream cannot tell.
  virtual PeerState StateOfPeer() const { return PeerState::kOpen; }

 protected:
  // For a subclass's own waiting calls, so that Close ends those too.
  PendingCalls& calls() { return calls_; }
  // Takes back the abort that Strand made. False if a write has failed, or Abort was called, since.
  bool Unstrand();

  Stream() = default;
  Stream(Stream&&) noexcept = default;
  Stream& operator=(Stream&&) noexcept = default;

 private:
  // Each of the first two spends from the fiber's budget and checks for cancellation, as BeginWait
  // does.
  virtual absl::StatusOr<size_t> DoRead(std::span<char> buffer) = 0;
  // Writes at least one byte of `first`, which is not empty, and may go on into `rest`.
  virtual absl::StatusOr<size_t> DoWrite(std::string_view first,
                                         absl::Span<const std::string_view> rest) = 0;
  virtual absl::Status DoCloseWrite() = 0;
  virtual void DoAbort() = 0;
  // A layer passes the bytes on, as it would have written them.
  virtual void DoStrand(std::string&&) { DoAbort(); }
  virtual absl::Status DoWaitForInput();
  // Called as ReadToEnd's result grows by `size`. An error ends that.
  virtual absl::Status DoClaimMemory(size_t /*size*/) { return absl::OkStatus(); }
  // ReadToEnd's error.
  virtual absl::Status TooLong(size_t max_size) const;
  // Called once, when no other call is pending.
  virtual absl::Status DoClose() = 0;

  enum class Health : uint8_t { kGood, kStranded, kAborted };

  absl::Status RefuseWrite();

  PendingCalls calls_;
  bool reading_ = false;
  bool writing_ = false;
  bool write_closed_ = false;
  Health health_ = Health::kGood;
};

}  // namespace weft

#endif  // WEFT_CORO_STREAM_H_
