// Reports a fiber's stack overflow: its name, stack size and spawn site, and its innermost frames.
//
// A running Runtime handles SIGSEGV to do this, on an alternate stack. It then passes the signal to
// the handler that the program had installed before, or else lets it kill the process.

#ifndef WEFT_CORO_OVERFLOW_H_
#define WEFT_CORO_OVERFLOW_H_

#include <csignal>

namespace weft {

// For a SIGSEGV handler that replaces Weft's, by being installed while any runtime runs; give it
// SA_ONSTACK. If the fault is in the guard of a fiber of this thread, prints the report and returns
// true.
bool ReportStackOverflow(const siginfo_t& info);

}  // namespace weft

#endif  // WEFT_CORO_OVERFLOW_H_
