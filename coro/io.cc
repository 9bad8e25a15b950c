#include "weft/coro/io.h"

#include <poll.h>

#include "absl/strings/str_cat.h"
#include "weft/coro/internal/scheduler.h"
#include "weft/coro/status.h"

namespace weft {
namespace {

using internal::CancelReason;

const char* Describe(IoRequest::Kind kind) {
  switch (kind) {
    case IoRequest::Kind::kReap:
      return "process";
    case IoRequest::Kind::kRead:
    case IoRequest::Kind::kReceive:
      return "read";
    case IoRequest::Kind::kAccept:
      return "accept";
    case IoRequest::Kind::kWrite:
    case IoRequest::Kind::kWriteVector:
    case IoRequest::Kind::kSend:
      return "write";
    case IoRequest::Kind::kConnect:
      return "connect";
    case IoRequest::Kind::kPoll:
      return "poll";
    case IoRequest::Kind::kClose:
      break;
  }
  return "close";
}

absl::Status WaitFor(int fd, unsigned events) {
  const IoResult ready = AwaitIo(IoRequest::Poll(fd, events));
  return ready.ok() ? absl::OkStatus()
                    : ErrnoStatus(ready.error(), "poll", absl::StrCat("fd ", fd));
}

}  // namespace

IoResult AwaitIo(const IoRequest& request) {
  internal::Fiber& self = internal::CurrentFiber();
  const CancelReason reason = Checkpoint(self);
  if (reason != CancelReason::kNone && request.kind != IoRequest::Kind::kClose) {
    return Errno{ErrnoOf(reason)};
  }

  // The operation is the wait's one record: it completes once, so there is nothing to claim.
  Loop& loop = self.scheduler.loop();
  Operation operation;
  IoResult result = loop.TryOrStart(operation, request, [&self, &result](IoResult outcome) {
    result = outcome;
    self.on_cancel = nullptr;
    self.scheduler.MakeReady(self);
  });
  if (!operation.pending()) return result;
  const Callback<> cancel = [&loop, &operation] { loop.Cancel(operation); };
  self.on_cancel = &cancel;
  self.scheduler.Park(self, Describe(request.kind));
  return result.error() == ECANCELED ? Errno{ErrnoOf(self.cancel_reason())} : result;
}

absl::Status WaitReadable(int fd) { return WaitFor(fd, POLLIN); }
absl::Status WaitWritable(int fd) { return WaitFor(fd, POLLOUT); }

}  // namespace weft
