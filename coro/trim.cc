#include "weft/coro/trim.h"

#include <malloc.h>

#include <cstdlib>

#include "weft/coro/internal/fiber/runtime_loop.h"
#include "weft/coro/offload.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/runtime.h"

namespace weft {
namespace {

// malloc_trim leaves the end of a thread's own heap alone. Freeing a block this large trims it.
void TrimOwnHeap() {
  void* volatile block = std::malloc(size_t{64} << 10);
  std::free(block);
}

}  // namespace

absl::Status TrimMemory() {
  const Runtime& runtime = Runtime::Current();
  absl::Status status;  // A loop that is full of fibers is no reason to leave the rest.
  for (size_t loop = 0; loop < runtime.loop_count(); ++loop) {
    status.Update(CallOn(loop, [&] {
      internal::LoopOf(runtime, loop).FlushStacks();
      TrimOwnHeap();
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
