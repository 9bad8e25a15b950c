#include "weft/coro/idle.h"

#include <cstddef>
#include <new>
#include <utility>

#include "weft/coro/internal/fiber/runtime_loop.h"

namespace weft {
namespace {

constexpr size_t kLargestSpare = size_t{256} << 10;
constexpr size_t kMaxSpareBytes = size_t{4} << 20;  // On each loop.
constexpr size_t kMaxLargeBytes = size_t{32} << 20;
constexpr size_t kMaxLargeObjects = 64;

internal::Sweeper* CurrentSweeper() {
  const internal::Fiber* const fiber = internal::current_fiber;
  return fiber != nullptr ? &internal::RuntimeLoop::Of(*fiber).sweeper() : nullptr;
}

}  // namespace

void internal::TakeSpareBuffer(std::string& buffer) {
  Sweeper* const store = CurrentSweeper();
  if (store == nullptr || store->spare_buffers.empty()) return;
  buffer = std::move(store->spare_buffers.back());
  store->spare_buffers.pop_back();
  store->spare_bytes -= buffer.capacity();
}

std::weak_ptr<void>& internal::SharedSlot(std::type_index type) {
  return RuntimeLoop::Of(CurrentFiber()).sweeper().shared[type];
}

void ReturnBuffer(std::string& buffer) {
  buffer.clear();
  const size_t size = buffer.capacity();
  if (size < sizeof(std::string)) return;
  std::string spare = std::move(buffer);
  buffer.clear();
  internal::Sweeper* const store = CurrentSweeper();
  if (store == nullptr || size > kLargestSpare || store->spare_bytes + size > kMaxSpareBytes)
    return;
  try {
    store->spare_buffers.push_back(std::move(spare));
  } catch (const std::bad_alloc&) {
    return;
  }
  store->spare_bytes += size;
}

void KeepSpare(const void* kind, size_t size, std::shared_ptr<void> object) {
  internal::Sweeper* const store = CurrentSweeper();
  if (store == nullptr || store->large_bytes + size > kMaxLargeBytes ||
      store->large.size() == kMaxLargeObjects)
    return;
  try {
    store->large.push_back({kind, size, std::move(object)});
  } catch (const std::bad_alloc&) {
    return;
  }
  store->large_bytes += size;
}

std::shared_ptr<void> TakeSpare(const void* kind, size_t least, size_t most) {
  internal::Sweeper* const store = CurrentSweeper();
  if (store == nullptr) return nullptr;
  for (auto each = store->large.end(); each != store->large.begin();) {
    --each;
    if (each->kind != kind || each->size < least || each->size > most) continue;
    std::shared_ptr<void> found = std::move(each->object);
    store->large_bytes -= each->size;
    store->large.erase(each);
    return found;
  }
  return nullptr;
}

}  // namespace weft
