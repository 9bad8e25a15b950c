// Keeps blocks of one size together, apart from the rest of the heap. Otherwise small objects that
// live long would lie between buffers that are soon freed, and each keep a whole page in memory.
//
// Threads: any.

#ifndef WEFT_NET_INTERNAL_SLABS_H_
#define WEFT_NET_INTERNAL_SLABS_H_

#include <cstddef>
#include <memory_resource>
#include <mutex>

#include "weft/queue/list.h"

namespace weft::net::internal {

class Slabs {
 public:
  // `size` is a multiple of `alignment`, which is from 8 to 64. If `keeps_one`, the last slab stays
  // when it is empty.
  Slabs(size_t size, size_t alignment, bool keeps_one);
  ~Slabs();

  // Null if there is no memory.
  void* Allocate();
  void Free(void* block);

 private:
  struct Slab;

  const size_t header_;  // Before each block. It ends with a pointer to the slab.
  const size_t stride_;
  const size_t count_;  // In a slab.
  const bool keeps_one_;
  std::mutex mutex_;
  List<Slab> with_room_;
};

// Slabs, for the few small objects that last as long as a handler. They last for good themselves.
std::pmr::memory_resource* SmallBlocks(size_t loop);

}  // namespace weft::net::internal

#endif  // WEFT_NET_INTERNAL_SLABS_H_
