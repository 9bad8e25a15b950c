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

// Runs `main` on a new Runtime, and returns an exit code: 0, or 1 after printing the error on one
// line. The first SIGINT or SIGTERM cancels `main`, which is not an error. A second one kills.
int RunMain(absl::FunctionRef<absl::Status()> main, const RuntimeOptions& options = {},
            std::source_location site = std::source_location::current());

}  // namespace weft

#endif  // WEFT_CORO_RUN_MAIN_H_
