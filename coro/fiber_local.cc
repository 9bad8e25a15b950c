#include "weft/coro/fiber_local.h"

#include <cstddef>

namespace weft::internal {

Locals WithLocal(const Locals& others, LocalSlot slot, std::pmr::memory_resource* memory) {
  size_t count = 0;
  while (others != nullptr && others[count].key != nullptr) ++count;
  auto table =
      std::allocate_shared<LocalSlot[]>(std::pmr::polymorphic_allocator<>(memory), count + 2);
  size_t next = 1;
  for (size_t i = 0; i < count; ++i) {
    if (others[i].key != slot.key) table[next++] = others[i];
  }
  table[0] = std::move(slot);
  return table;
}

}  // namespace weft::internal
