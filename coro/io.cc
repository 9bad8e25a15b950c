#include "weft/coro/io.h"

#include <poll.h>

#include "absl/container/fixed_array.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/internal/scheduler/scheduler.h"
#include "weft/coro/status.h"
#include "weft/coro/waiter.h"

namespace weft {
namespace {

using internal::CancelReason;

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
    self.has_io_result = true;
    self.scheduler.MakeReady(self);
  });
  if (!operation.pending()) return result;
  const Callback<> cancel = [&loop, &operation] { loop.Cancel(operation); };
  self.on_cancel = &cancel;
  self.scheduler.Park(self, request.name());
  self.has_io_result = false;
  return result.error() == ECANCELED ? Errno{ErrnoOf(self.cancel_reason())} : result;
}

absl::Status WaitReadable(int fd) { return WaitFor(fd, POLLIN); }
absl::Status WaitWritable(int fd) { return WaitFor(fd, POLLOUT); }

absl::StatusOr<size_t> Poll(std::span<pollfd> entries) {
  internal::Fiber& self = internal::CurrentFiber();
  WEFT_RETURN_IF_ERROR(StatusOf(Checkpoint(self)));
  Loop& loop = self.scheduler.loop();
  // First all at once. A wait may take a number, which a closed entry could be mistaken for.
  if (&loop.host() == &Host::Kernel()) {
    if (const int count = poll(entries.data(), entries.size(), 0); count > 0) return count;
  }
  absl::FixedArray<Operation, 8> operations(entries.size());
  Waiter first("poll");
  Waiter last("poll");
  size_t pending = 0;
  size_t ready = 0;
  int error = 0;
  auto finish = [&](pollfd& entry, IoResult events) {
    if (events.error() == EBADF) events = POLLNVAL;
    if (events.ok()) {
      entry.revents = static_cast<short>(*events);
      ++ready;
    } else if (events.error() != ECANCELED) {
      error = events.error();
    }
    if (first.Claim()) first.Wake();
    if (--pending == 0) last.Wake();
  };
  for (size_t i = 0; i < entries.size(); ++i) {
    pollfd& entry = entries[i];
    entry.revents = 0;
    if (entry.fd < 0) continue;
    ++pending;
    loop.Start(operations[i], IoRequest::Poll(entry.fd, static_cast<unsigned short>(entry.events)),
               [&finish, &entry](IoResult events) { finish(entry, events); });
  }

  const absl::Status status = first.Wait();
  for (Operation& operation : operations) loop.Cancel(operation);
  if (pending > 0) last.WaitUntilWoken();
  if (ready > 0) return ready;
  return error != 0 ? ErrnoStatus(error, "poll") : status;
}

}  // namespace weft
