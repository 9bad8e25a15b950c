// A connection's bytes: what has been read and not parsed, and what waits to be written.
//
// Threads: any number of fibers, of one loop. They take turns to read, and to write.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP1_WIRE_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP1_WIRE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/idle.h"
#include "weft/coro/scope.h"
#include "weft/coro/stream.h"
#include "weft/coro/support/turn.h"
#include "weft/net/http/internal/http1/splice.h"
#include "weft/net/input_buffer.h"

namespace weft::http::internal {

class Wire {
 public:
  // `write_timeout` is for each 256 KiB. It outlives this, and may change.
  Wire(Stream& stream, const absl::Duration& write_timeout)
      : stream_(stream), write_timeout_(write_timeout) {}

  Stream& stream() const { return stream_; }

  std::string_view input() const { return input_.bytes(); }
  void Consume(size_t size) { input_.Consume(size); }
  // Adds to input(), or waits while another fiber does. Returns false at the end of the stream. The
  // caller bounds input() and the time.
  absl::StatusOr<bool> Fill();
  // The same between a server's requests, when no other fiber reads: a drain counts as the end of
  // the stream. The second is as net::ReadOrPark.
  absl::StatusOr<bool> FillUnlessDrained();
  absl::StatusOr<bool> FillOrPark(absl::Duration idle_timeout);
  // Waits until no fiber is in Fill.
  absl::Status AwaitReaders();

  // Append to it at any time.
  std::string& output() { return BorrowBuffer(output_); }
  size_t backlog() const { return output_.size() + sending_.size() - sent_; }
  // Writes the backlog. Cancelling loses none of it.
  absl::Status Flush();
  // Writes the backlog, `body` and `suffix`, without copying them. Cancelling is a failure.
  absl::Status Flush(std::string_view body, std::string_view suffix);
  // Writes the backlog, and then as SpliceStart does, if MaySplice. Cancelling is a failure.
  absl::Status Splice(FileRange& range);
  // Leaves the backlog to a fiber of `scope`, which starts when the caller next waits. Returns
  // false if there is no fiber to be had, and the backlog then waits for the next Flush.
  bool FlushSoon(Scope& scope);
  bool writing() const { return write_turn_.taken(); }
  // Why writing failed. The stream was then aborted, and every later Flush gives this.
  const absl::Status& write_error() const { return write_error_; }
  absl::Status Fail(absl::Status error);

  // A count that grows with every read and write, to tell whether the connection is in use.
  uint64_t activity() const { return fills_ + writes_; }
  // Frees the input buffer, for a connection that nothing may read for a while.
  void Shrink() {
    if (!read_turn_.taken()) input_.Shrink();
  }

 private:
  absl::StatusOr<bool> Count(const absl::StatusOr<size_t>& read);
  absl::Status WriteBacklog();

  Stream& stream_;
  const absl::Duration& write_timeout_;

  support::Turn read_turn_;
  uint64_t fills_ = 0;
  net::InputBuffer input_;

  support::Turn write_turn_;
  bool flusher_due_ = false;
  uint64_t writes_ = 0;
  absl::Status write_error_;
  std::string sending_;  // What was taken from `output_`, so that it stays in place during a write.
  size_t sent_ = 0;
  std::string output_;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP1_WIRE_H_
