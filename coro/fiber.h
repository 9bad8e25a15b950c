// What a fiber can ask of its loop: the time, a pause, and whether it is cancelled.
//
// A fiber stays on the thread that started it, and gives the thread up only in a call that may
// wait. Fibers of one loop share its thread_local variables and errno.
//
// Threads: fibers only, except InFiber.

#ifndef WEFT_CORO_FIBER_H_
#define WEFT_CORO_FIBER_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/loop/instant.h"
#include "weft/loop/loop.h"

namespace weft {

bool InFiber();
Loop& CurrentLoop();
// The loop's number in its Runtime.
size_t CurrentLoopIndex();

// For logs and traces. No two fibers of a Runtime have the same number, until a loop has started
// four billion. The name is the one that it was spawned with, or else says where, if the compiler
// does.
uint64_t CurrentFiberId();
std::string CurrentFiberName();

// The monotonic clock.
Instant Now();

// Until the nearest timeout that applies here: infinite if there is none, and 0 if cancelled.
absl::Duration TimeLeft();

// When that timeout is due, or was: Instant::Never() if there is none.
Instant Deadline();

// Whether fibers have lately held this loop for over 10 ms at a time, so that input which is read
// at `now` may have waited for long.
bool LoopIsLate(Instant now);

// Waits at least that long. Cancelling ends the wait early.
absl::Status Sleep(absl::Duration duration);
absl::Status SleepUntil(Instant deadline);

// Lets the loop's other ready fibers run, even when cancelled. Timers and I/O get their turn within
// 32 yields of the time slice's end; CheckCancelled is prompter.
void Yield();

// OK, or the status that a wait would fail with now. Call it now and then in a long computation: it
// notices a timeout that has just passed, and yields when the fiber has run for long enough.
absl::Status CheckCancelled();

// For a computation of about a millisecond that thousands of fibers may want at once, such as a
// step of a handshake. The loop takes only a few in each turn, in order, and serves its other
// fibers in between. `step` must not wait. If this is cancelled, `step` has not run.
absl::Status RunPaced(absl::FunctionRef<void()> step);

// As CheckCancelled, for the start of a call of your own that may finish without waiting, such as a
// read from a buffer. It spends from the fiber's budget and does not read the clock, so that on a
// late loop input which came in time is still delivered.
absl::Status BeginWait();

}  // namespace weft

#endif  // WEFT_CORO_FIBER_H_
