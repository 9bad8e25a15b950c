// A value that follows the work, such as a request's id. Children inherit it, on any loop.
//
//   constinit weft::FiberLocal<std::string> request_id;
//
//   auto binding = request_id.Bind("a1b2");  // Until the end of this block.
//   const std::string* id = request_id.Get();
//
// A child sees what its spawner saw at the time of Spawn, and keeps those values alive. It may
// outlast the binding, so a value should own what it points to.
//
// Threads: Bind needs a fiber, and Get works anywhere. Fibers on several loops may read one value.
// Lifetime: the FiberLocal outlives every fiber that can see a binding of it. It is usually a
// global.

#ifndef WEFT_CORO_FIBER_LOCAL_H_
#define WEFT_CORO_FIBER_LOCAL_H_

#include <memory>
#include <memory_resource>
#include <utility>

#include "weft/coro/internal/scheduler/fiber_record.h"

namespace weft {
namespace internal {

struct LocalSlot {
  const void* key = nullptr;
  std::shared_ptr<const void> value;
};

// A copy of `others` with `slot` in it. What that shadows is left out, so that a line of fibers
// which each bind and spawn the next does not keep every value.
Locals WithLocal(const Locals& others, LocalSlot slot, std::pmr::memory_resource* memory);

}  // namespace internal

template <typename T>
class FiberLocal {
 public:
  // A local variable of the fiber that made it.
  class [[nodiscard]] Binding {
   public:
    Binding(const Binding&) = delete;
    Binding& operator=(const Binding&) = delete;
    ~Binding() {
      WEFT_REQUIRE(internal::CurrentFiber().locals == own_,
                   "fiber-local bindings end on their own fiber, innermost first");
      internal::current_fiber->locals = std::move(outer_);
    }

   private:
    friend class FiberLocal;

    Binding(internal::LocalSlot slot, std::pmr::memory_resource* memory)
        : own_(internal::WithLocal(internal::CurrentFiber().locals, std::move(slot), memory)),
          outer_(std::exchange(internal::current_fiber->locals, own_)) {}

    internal::Locals own_;
    internal::Locals outer_;
  };

  constexpr FiberLocal() = default;
  FiberLocal(const FiberLocal&) = delete;
  FiberLocal& operator=(const FiberLocal&) = delete;

  // It allocates, from `memory`, which outlives every fiber that sees the value.
  Binding Bind(T value, std::pmr::memory_resource* memory = std::pmr::new_delete_resource()) const {
    struct Box {  // So that a T which takes an allocator is not given this one.
      T value;
    };
    auto box =
        std::allocate_shared<Box>(std::pmr::polymorphic_allocator<>(memory), Box{std::move(value)});
    T* const boxed = &box->value;
    return Binding({this, std::shared_ptr<const void>(std::move(box), boxed)}, memory);
  }

  // The innermost value, or null if there is none or this is not a fiber.
  const T* Get() const {
    const internal::Fiber* fiber = internal::current_fiber;
    for (auto* slot = fiber ? fiber->locals.get() : nullptr; slot && slot->key; ++slot) {
      if (slot->key == this) return static_cast<const T*>(slot->value.get());
    }
    return nullptr;
  }
};

}  // namespace weft

#endif  // WEFT_CORO_FIBER_LOCAL_H_
