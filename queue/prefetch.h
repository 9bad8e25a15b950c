// A hint that memory is about to be used.
//
// Each connection's state is on a stack of its own, which the system calls for all the others push
// out of the cache and the TLB. Fetching the next one's during this one's work hides that.

#ifndef WEFT_QUEUE_PREFETCH_H_
#define WEFT_QUEUE_PREFETCH_H_

#include <cstddef>
#include <cstdint>

namespace weft {

// The range need not be valid.
inline void Prefetch(const void* base, ptrdiff_t from, ptrdiff_t to) {
  for (; from < to; from += 64) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic would have to stay in bounds.
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + from));
  }
}

// One cache line, which this core then owns.
inline void PrefetchToWrite(const void* base, ptrdiff_t offset) {
#ifdef __x86_64__
  asm("prefetchw (%0)"
      :
      : "r"(reinterpret_cast<uintptr_t>(base) + offset));  // The builtin needs -mprfchw.
#else
  Prefetch(base, offset, offset + 1);
#endif
}

}  // namespace weft

#endif  // WEFT_QUEUE_PREFETCH_H_
