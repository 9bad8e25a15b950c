#include "weft/coro/idle.h"

#include <cstddef>
#include <new>
#include <utility>
#include <vector>

#include "weft/coro/internal/fiber/runtime_loop.h"

namespace weft {
namespace {

constexpr size_t kLargestSpare = size_t{256} << 10;
constexpr size_t kMaxSpareBytes = size_t{4} << 20;  // On each loop.
constexpr size_t kMaxLargeBytes = size_t{32} << 20;
constexpr size_t kMaxLargeBuffers = 64;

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

IoBuffer BorrowLargeBuffer(size_t size) {
  if (internal::Sweeper* const store = CurrentSweeper()) {
    std::vector<IoBuffer>& spares = store->large_buffers;
    for (size_t i = spares.size(); i-- > 0;) {
      if (spares[i].size() < size || spares[i].size() > 2 * size) continue;
      IoBuffer found = std::move(spares[i]);
      spares.erase(spares.begin() + static_cast<ptrdiff_t>(i));
      store->large_bytes -= found.size();
      return found;
    }
  }
  return IoBuffer(size + size / 8);  // So that it fits the next, too.
}

void ReturnLargeBuffer(IoBuffer buffer) {
  internal::Sweeper* const store = CurrentSweeper();
  if (store == nullptr || store->large_bytes + buffer.size() > kMaxLargeBytes ||
      store->large_buffers.size() == kMaxLargeBuffers)
    return;
  try {
    store->large_bytes += store->large_buffers.emplace_back(std::move(buffer)).size();
  } catch (const std::bad_alloc&) {
    return;
  }
}

}  // namespace weft
