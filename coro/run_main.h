// Runs a whole program in fibers.
//
//   int main() { return weft::RunMain(Main); }
//
// Threads: call it from main(), or another thread that is not a loop's.

#ifndef WEFT_CORO_RUN_MAIN_H_
#define WEFT_CORO_RUN_MAIN_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "weft/coro/runtime.h"

namespace weft {

// Runs `main` on a new Runtime, and returns an exit code: 0 if it returned OK, or else 1 after
// printing the error on one line.
//
// It raises the soft limit on open files to the hard one, so use poll and not select. Processes
// that Weft starts get the original limit.
//
// The first SIGINT or SIGTERM cancels `main`, and a second kills. If `main` then returns OK, as a
// drained server does, the code is still 0. Otherwise its work was cut short, and RunMain does not
// return: it prints any error but the cancellation, flushes standard output and other stdio
// streams, and ends the process by that signal. So keep what needs destroying inside `main`.
int RunMain(absl::FunctionRef<absl::Status()> main, const RuntimeOptions& options = {},
            std::source_location site = std::source_location::current());

}  // namespace weft

#endif  // WEFT_CORO_RUN_MAIN_H_
