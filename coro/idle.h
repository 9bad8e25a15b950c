// For code that holds memory only while it is busy, as Weft's own streams do.
//
// Threads: IdleTimeout is a local variable of a fiber. The rest work anywhere, unless they say
// otherwise.

#ifndef WEFT_CORO_IDLE_H_
#define WEFT_CORO_IDLE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <typeindex>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/internal/scheduler/scheduler.h"
#include "weft/loop/timer.h"

namespace weft {

// How long a wait lasts before it counts as idle.
inline constexpr absl::Duration kIdleAfter = absl::Seconds(1);

// Cancels its block once that has waited for about `time`, so that the caller can free its buffers
// and wait again. It is cheaper than a Timeout, may strike early on a late loop, and is not a
// deadline that TimeLeft sees.
class [[nodiscard]] IdleTimeout {
 public:
  [[nodiscard]] explicit IdleTimeout(absl::Duration time = kIdleAfter) {
    fiber_.Push(block_);
    timer_.StartAt(fiber_.scheduler.loop(), fiber_.scheduler.phase_start() + time,
                   [this] { Cancel(fiber_, block_, internal::CancelReason::kCancelled); });
  }
  ~IdleTimeout() { fiber_.Pop(block_); }

  // Whether `status`, from a wait in the block, is this timeout's doing. If the caller has been
  // cancelled too, its next wait says so.
  bool Caused(const absl::Status& status) const {
    return absl::IsCancelled(status) && !timer_.active();
  }

 private:
  internal::Fiber& fiber_ = internal::CurrentFiber();
  internal::CancelBlock block_;
  Timer timer_;
};

namespace internal {
void TakeSpareBuffer(std::string& buffer);
std::weak_ptr<void>& SharedSlot(std::type_index type);
}  // namespace internal

// A loop's connections share the memory of their output buffers. Call the first before appending,
// and the second, which empties the buffer, once it has been sent. Neither then allocates.
inline std::string& BorrowBuffer(std::string& buffer) {
  if (buffer.empty() && buffer.capacity() < sizeof(std::string)) internal::TakeSpareBuffer(buffer);
  return buffer;
}
void ReturnBuffer(std::string& buffer);

// The same for large objects, such as a whole message. malloc would give their memory back to the
// kernel, and fault its pages in again for the next. The loop keeps up to 32 MiB of them, for up to
// a second. A `kind` is any address, and tells the caller's objects from others'.
void KeepSpare(const void* kind, size_t size, std::shared_ptr<void> object);
// The last of that kind whose size is from `least` to `most`, or null.
std::shared_ptr<void> TakeSpare(const void* kind, size_t least = 0, size_t most = SIZE_MAX);

// This loop's T, which is made if no caller on the loop holds one. Connections that keep their
// spare objects in it while they are busy reuse the memory that is in the CPU's cache. It needs a
// fiber.
template <typename T>
std::shared_ptr<T> SharedOnLoop() {
  std::weak_ptr<void>& slot = internal::SharedSlot(typeid(T));
  if (std::shared_ptr<void> held = slot.lock()) return std::static_pointer_cast<T>(held);
  auto made = std::make_shared<T>();
  slot = made;
  return made;
}

}  // namespace weft

#endif  // WEFT_CORO_IDLE_H_
