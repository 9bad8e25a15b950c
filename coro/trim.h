// Gives back the memory that a burst of work has left idle. net::Serve can do so by itself.
//
// Threads: any fiber.

#ifndef WEFT_CORO_TRIM_H_
#define WEFT_CORO_TRIM_H_

#include "absl/status/status.h"

namespace weft {

// Frees the stacks that this runtime keeps ready, with their page tables, and malloc's free memory.
// The end of a thread's heap can stay: on a loop, up to M_TRIM_THRESHOLD (see mallopt).
//
// It waits for each loop and for the pool, and any thread that allocates meanwhile may wait for it.
// An error or a cancellation leaves it part done.
absl::Status TrimMemory();

}  // namespace weft

#endif  // WEFT_CORO_TRIM_H_
