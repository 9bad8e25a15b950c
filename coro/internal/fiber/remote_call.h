// Runs a function on another loop, and waits for it. The request is on the caller's stack, and the
// other loop makes any fiber itself, so no stack moves between cores.

#ifndef WEFT_CORO_INTERNAL_FIBER_REMOTE_CALL_H_
#define WEFT_CORO_INTERNAL_FIBER_REMOTE_CALL_H_

#include <cstddef>
#include <source_location>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace weft::internal {

// `loop` is another of the calling fiber's Runtime. Each rethrows what `function` throws.
absl::Status CallInRemoteFiber(size_t loop, absl::FunctionRef<absl::Status()> function,
                               std::source_location site);
absl::Status CallInRemoteCallback(size_t loop, absl::FunctionRef<absl::Status()> function);

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_FIBER_REMOTE_CALL_H_
