#include "weft/coro/trim.h"

#include <malloc.h>

#include "weft/coro/internal/fiber/runtime_loop.h"
#include "weft/coro/offload.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/runtime.h"

namespace weft {

TrimHeapWhenCalm::TrimHeapWhenCalm() : runtime_(Runtime::Current()) { Count(1); }

void TrimHeapWhenCalm::Count(int change) {
  for (size_t loop = 0; loop < runtime_.loop_count(); ++loop)
    internal::LoopOf(runtime_, loop).sweeper().heap_trimmers += change;
}

absl::Status TrimMemory() {
  const Runtime& runtime = Runtime::Current();
  absl::Status status;  // A loop that is full of fibers is no reason to leave the rest.
  for (size_t loop = 0; loop < runtime.loop_count(); ++loop) {
    status.Update(CallOn(loop, [&] {
      internal::LoopOf(runtime, loop).FlushStacks();
      internal::TrimOwnHeap();
    }));
  }
  status.Update(Offload(
      [&] {
        internal::LoopOf(runtime, 0).stack_pool().Trim();
        malloc_trim(0);
      },
      Lane::kSlow));
  return status;
}

}  // namespace weft
