// A connection's bytes: what has been read and not parsed, and what waits to be written.
//
// Threads: any number of fibers, of one loop. They take turns to read, and to write.

#ifndef WEFT_NET_HTTP_INTERNAL_WIRE_H_
#define WEFT_NET_HTTP_INTERNAL_WIRE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/scope.h"
#include "weft/coro/stream.h"
#include "weft/net/http/internal/turn.h"

namespace weft::http::internal {

class Wire {
 public:
  // `write_timeout` is for each 256 KiB. It outlives this, and may change.
  Wire(Stream& stream, const absl::Duration& write_timeout)
      : stream_(stream), write_timeout_(write_timeout) {}

  Stream& stream() const { return stream_; }

  std::string_view input() const { return {input_.data() + begin_, end_ - begin_}; }
  void Consume(size_t size) { begin_ += size; }
  // Adds to input(), or waits while another fiber does. Returns false at the end of the stream. The
  // caller bounds input() and the time. If `idle`, a drain counts as the end of the stream.
  absl::StatusOr<bool> Fill(bool idle = false);
  // Waits until no fiber is in Fill.
  absl::Status AwaitReaders();

  // Append to it at any time.
  std::string& output() { return output_; }
  size_t backlog() const { return output_.size() + sending_.size() - sent_; }
  // Writes the backlog. Cancelling loses none of it.
  absl::Status Flush();
  // Writes the backlog, `body` and `suffix`, without copying them. Cancelling is a failure.
  absl::Status Flush(std::string_view body, std::string_view suffix);
  // Leaves the backlog to a fiber of `scope`, which starts when the caller next waits. Returns
  // false if there is no fiber to be had, and the backlog then waits for the next Flush.
  bool FlushSoon(Scope& scope);
  bool writing() const { return write_turn_.taken(); }
  // Why writing failed. The stream was then aborted, and every later Flush gives this.
  const absl::Status& write_error() const { return write_error_; }
  absl::Status Fail(absl::Status error);

  // A count that grows with every read and write, to tell whether the connection is in use.
  uint64_t activity() const { return fills_ + writes_; }
  // Gives back what one large message made the buffers grow to.
  void Shrink();

 private:
  absl::Status WriteBacklog();

  Stream& stream_;
  const absl::Duration& write_timeout_;

  Turn read_turn_;
  uint64_t fills_ = 0;
  std::vector<char> input_;
  size_t begin_ = 0;
  size_t end_ = 0;

  Turn write_turn_;
  bool flusher_due_ = false;
  uint64_t writes_ = 0;
  absl::Status write_error_;
  std::string sending_;  // What was taken from `output_`, so that it stays in place during a write.
  size_t sent_ = 0;
  std::string output_;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_WIRE_H_
