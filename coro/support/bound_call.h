// For a call that has to run on one particular loop, such as a connection's. While a BoundCall
// exists, its fiber's time does not count as work that a Spreader could move.
//
// Threads: a local variable, anywhere.

#ifndef WEFT_CORO_SUPPORT_BOUND_CALL_H_
#define WEFT_CORO_SUPPORT_BOUND_CALL_H_

#include "weft/coro/internal/scheduler/stopwatch.h"

namespace weft::support {

using BoundCall = internal::Stopwatch::BoundCall;

}  // namespace weft::support

#endif  // WEFT_CORO_SUPPORT_BOUND_CALL_H_
