// A fiber's function with its type erased, so that it can be moved onto the fiber's own stack.

#ifndef WEFT_CORO_INTERNAL_SCHEDULER_CLOSURE_H_
#define WEFT_CORO_INTERNAL_SCHEDULER_CLOSURE_H_

#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "weft/coro/internal/scheduler/results.h"

namespace weft::internal {

template <typename F, typename... Args>
absl::Status CallForStatus(F& function, Args&... args) {
  static_assert(std::is_same_v<ResultOf<F, Args&...>, absl::Status>,
                "This function must return absl::Status or void.");
  return Call(function, args...);
}

struct Closure {
  // Refers to `function` until `construct` has moved from it.
  template <typename Stored>
  static Closure Of(Stored& function) {
    return {
        .source = static_cast<void*>(std::addressof(function)),
        .size = sizeof(Stored),
        .alignment = alignof(Stored),
        .construct = [](void* at,
                        void* from) { ::new (at) Stored(std::move(*static_cast<Stored*>(from))); },
        .run_and_destroy =
            [](void* at) {
              Stored& stored = *static_cast<Stored*>(at);
              const absl::Cleanup destroy = [&stored] { std::destroy_at(&stored); };
              return CallForStatus(stored);
            }};
  }

  void* source;
  size_t size;
  size_t alignment;
  void (*construct)(void* at, void* source);
  absl::Status (*run_and_destroy)(void* at);
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SCHEDULER_CLOSURE_H_
