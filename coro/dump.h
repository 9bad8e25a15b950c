// Shows what every fiber of the runtime is doing. docs/debugging.md has an example.
//
// Threads: fibers only. From a plain thread, use BackgroundRuntime::Call on a loop that is not
// stuck.

#ifndef WEFT_CORO_DUMP_H_
#define WEFT_CORO_DUMP_H_

#include <csignal>
#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace weft {

class Runtime;

struct DumpOptions {
  // For each loop. One takes about 10 µs, during which the loop does nothing else.
  size_t max_backtraces = 20'000;
  // A loop that does not answer in this time is reported as stuck, without its fibers.
  absl::Duration patience = absl::Seconds(2);
};

// Children are indented under their parents. Each has its name, spawn site and loop, what it waits
// for and for how long, and a symbolised backtrace. Each loop is looked at in a moment of its own.
// It ignores cancellation.
std::string DumpFibers(const DumpOptions& options = {});

// The same from outside any fiber, for a runtime whose loops all belong to this thread.
std::string DumpStoppedFibers(const Runtime& runtime);

// Writes a dump to standard error each time the signal arrives, until cancelled. For WithService.
absl::Status DumpFibersOnSignal(int signal = SIGQUIT);

}  // namespace weft

#endif  // WEFT_CORO_DUMP_H_
