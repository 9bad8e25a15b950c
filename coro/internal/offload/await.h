// Turns one of the callback layers' requests into a straight-line call.

#ifndef WEFT_CORO_INTERNAL_OFFLOAD_AWAIT_H_
#define WEFT_CORO_INTERNAL_OFFLOAD_AWAIT_H_

#include <cerrno>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/internal/scheduler/fiber_record.h"
#include "weft/coro/status.h"
#include "weft/coro/waiter.h"
#include "weft/threadpool/executor.h"

namespace weft::internal {

// As ErrnoStatus, but ECANCELED becomes ETIMEDOUT if a timeout is what cancelled the fiber.
inline absl::Status RequestStatus(int error, std::string_view call, std::string_view subject) {
  if (error == ECANCELED) error = ErrnoOf(CurrentFiber().cancel_reason());
  return ErrnoStatus(error, call, subject);
}

// For a call that the pool refused.
inline absl::Status OverloadedStatus(std::string_view call, std::string_view subject) {
  return WithErrno(absl::ResourceExhaustedError(absl::StrCat(call, " ", EscapeForLog(subject),
                                                             ": the thread pool is overloaded")),
                   kOverloaded);
}

// Calls `start(done)`, and returns what `done` is given. Cancelling calls `request.Cancel()`.
template <typename T, typename Request, typename Start>
T Await(const char* waiting_for, Request& request, T result, Start start) {
  Waiter waiter(waiting_for);
  start([&result, &waiter](T outcome) {
    result = std::move(outcome);
    waiter.Wake();
  });
  waiter.WaitUntilWoken([&request] { request.Cancel(); });
  return result;
}

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_OFFLOAD_AWAIT_H_
