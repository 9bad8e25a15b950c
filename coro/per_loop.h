// State that is split by loop, so that using it takes no lock.
//
//   weft::PerLoop<Cache> caches;
//   caches.local().Put(key, value);                                  // On this loop's own.
//   weft::CallOn(owner, [&] { return caches.local().Get(key); });    // On another's.
//
// Threads: fibers of one Runtime.

#ifndef WEFT_CORO_PER_LOOP_H_
#define WEFT_CORO_PER_LOOP_H_

#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <source_location>
#include <vector>

#include "absl/status/status.h"
#include "weft/coro/fiber.h"
#include "weft/coro/internal/scheduler/results.h"
#include "weft/coro/runtime.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"

namespace weft {

// Runs `function` in a fiber on that loop, and returns its result or rethrows its exception. It is
// always awaited, so it may borrow: cancelling the caller cancels it, and still waits for it. A
// caller that is already cancelled does not start it.
template <typename F>
internal::ResultOf<F> CallOn(size_t loop, F&& function,
                             std::source_location site = std::source_location::current()) {
  WEFT_RETURN_IF_ERROR(CheckCancelled());
  std::optional<internal::ValueOf<F>> value;
  auto call = [&] { return internal::Store(internal::Call(function), value); };
  return internal::Assemble<F>(WithScope([&](Scope& scope) {
                                 return scope.Spawn({.name = "call", .loop = loop}, call, site);
                               }),
                               value);
}

// Lifetime: all the values are made and destroyed by the fiber that makes and destroys this.
template <typename T>
class PerLoop {
 public:
  PerLoop() : PerLoop([](size_t) { return T(); }) {}

  // Calls `make(loop)` for each loop.
  template <std::invocable<size_t> Make>
  explicit PerLoop(Make make) {
    for (size_t loop = 0; loop < runtime_.loop_count(); ++loop) {
      shards_.emplace_back(new Shard{make(loop)});
    }
  }

  // The calling fiber's loop's value.
  T& local() {
    WEFT_REQUIRE(&Runtime::Current() == &runtime_, "a PerLoop belongs to one Runtime");
    return shards_[CurrentLoopIndex()]->value;
  }

  // Calls `function(value)` on each loop in turn, so it can add them up without a lock. It stops at
  // the first error, or when cancelled.
  template <typename F>
  absl::Status Visit(F&& function) {
    for (size_t loop = 0; loop < shards_.size(); ++loop) {
      WEFT_RETURN_IF_ERROR(CallOn(loop, [&] { return function(local()); }));
    }
    return absl::OkStatus();
  }

 private:
  struct alignas(64) alignas(T) Shard {
    T value;
  };

  Runtime& runtime_ = Runtime::Current();
  std::vector<std::unique_ptr<Shard>> shards_;
};

}  // namespace weft

#endif  // WEFT_CORO_PER_LOOP_H_
