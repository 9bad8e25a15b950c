// Turns one of the callback layers' requests into a straight-line call.

#ifndef WEFT_CORO_INTERNAL_AWAIT_H_
#define WEFT_CORO_INTERNAL_AWAIT_H_

#include <cerrno>
#include <utility>

#include "weft/coro/internal/fiber.h"
#include "weft/coro/waiter.h"
#include "weft/loop/result.h"

namespace weft::internal {

// ECANCELED becomes ETIMEDOUT if a timeout is what cancelled the fiber.
inline int WithReason(int error) {
  return error == ECANCELED ? ErrnoOf(CurrentFiber().cancel_reason()) : error;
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

#endif  // WEFT_CORO_INTERNAL_AWAIT_H_
