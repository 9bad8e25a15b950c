// A value that follows the work, such as a request's id. Children inherit it, on any loop.
//
//   constinit weft::FiberLocal<std::string> request_id;
//
//   auto binding = request_id.Bind("a1b2");  // Until the end of this block.
//   const std::string* id = request_id.Get();
//
// A child sees what its spawner saw at the time of Spawn, and keeps those values alive.
//
// Threads: Bind needs a fiber, and Get works anywhere. Fibers on several loops may read one value.
// Lifetime: the FiberLocal outlives its bindings. It is usually a global.

#ifndef WEFT_CORO_FIBER_LOCAL_H_
#define WEFT_CORO_FIBER_LOCAL_H_

#include <memory>
#include <utility>

#include "weft/coro/internal/fiber.h"

namespace weft {
namespace internal {

// Immutable, so fibers can share the list.
struct LocalBinding {
  const void* key;
  std::shared_ptr<const LocalBinding> outer;
};

}  // namespace internal

template <typename T>
class FiberLocal {
  struct Entry : internal::LocalBinding {
    T value;
  };

 public:
  // A local variable of the fiber that made it.
  class [[nodiscard]] Binding {
   public:
    Binding(const Binding&) = delete;
    Binding& operator=(const Binding&) = delete;
    ~Binding() {
      WEFT_REQUIRE(internal::CurrentFiber().locals == entry_,
                   "fiber-local bindings end on their own fiber, innermost first");
      internal::current_fiber->locals = entry_->outer;
    }

   private:
    friend class FiberLocal;

    explicit Binding(std::shared_ptr<const Entry> entry) : entry_(std::move(entry)) {
      internal::current_fiber->locals = entry_;
    }

    std::shared_ptr<const Entry> entry_;
  };

  constexpr FiberLocal() = default;
  FiberLocal(const FiberLocal&) = delete;
  FiberLocal& operator=(const FiberLocal&) = delete;

  // Allocates once.
  Binding Bind(T value) const {
    return Binding(
        std::make_shared<Entry>(Entry{{this, internal::CurrentFiber().locals}, std::move(value)}));
  }

  // The innermost value, or null if there is none or this is not a fiber.
  const T* Get() const {
    const internal::Fiber* fiber = internal::current_fiber;
    for (auto* entry = fiber ? fiber->locals.get() : nullptr; entry; entry = entry->outer.get()) {
      if (entry->key == this) return &static_cast<const Entry*>(entry)->value;
    }
    return nullptr;
  }
};

}  // namespace weft

#endif  // WEFT_CORO_FIBER_LOCAL_H_
