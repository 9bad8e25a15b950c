// The frames that an HTTP/2 connection's writer has to send, and the waits for its progress.
//
// Threads: the connection's loop.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP2_OUTBOX_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP2_OUTBOX_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/stream.h"
#include "weft/coro/support/condition.h"

namespace weft::http::internal {

class Outbox {
 public:
  // Tells the writer that there may be frames to make. It runs behind the fibers that are ready, so
  // a batch of requests is answered with one write.
  void Wake() {
    has_work_ = true;
    work_.NotifyAll();
  }
  bool has_work() const { return has_work_; }
  bool busy() const { return has_work_ || writing_; }
  uint64_t written() const { return written_; }

  // Returns once what has been queued so far has left the process, as far as flow control lets it.
  absl::Status Flush();
  // Makes every Flush give `why`.
  void Fail(const absl::Status& why);

  // For the writer, which fills `batch` between BeginBatch and WriteBatch.
  absl::Status AwaitWork() { return work_.Wait("HTTP/2 frames to send"); }
  void BeginBatch() {
    has_work_ = false;
    writing_ = true;
  }
  absl::Status WriteBatch(Stream& socket, absl::Duration timeout);

  std::string batch;

 private:
  bool has_work_ = true;
  bool writing_ = false;
  uint64_t written_ = 0;
  uint64_t batches_ = 0;
  absl::Status failure_;
  support::Condition work_;
  support::Condition flushed_;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_OUTBOX_H_
