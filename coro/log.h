// How Weft logs a failure that no caller will see.
//
// Threads: any.

#ifndef WEFT_CORO_LOG_H_
#define WEFT_CORO_LOG_H_

#include <source_location>
#include <string_view>

namespace weft {

// As ABSL_LOG(WARNING), on one line of up to 3,500 bytes. Clients can cause these, so whatever
// reads standard error must not be able to end or hold up the program: if it has gone there is no
// SIGPIPE, and while its pipe is full, warnings are dropped and counted. In a simulation they also
// go to the trace.
void LogWarning(std::string_view text, std::source_location site = std::source_location::current());

}  // namespace weft

#endif  // WEFT_CORO_LOG_H_
