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
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "weft/coro/fiber.h"
#include "weft/coro/internal/fiber/remote_call.h"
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
  std::optional<internal::ValueOf<F>> value;
  auto call = [&] { return internal::Store(internal::Call(function), value); };
  if (loop < Runtime::Current().loop_count() && loop != CurrentLoopIndex())
    return internal::Assemble<F>(internal::CallInRemoteFiber(loop, call, site), value);
  WEFT_RETURN_IF_ERROR(CheckCancelled());
  return internal::Assemble<F>(WithScope([&](Scope& scope) {
                                 return scope.Spawn({.name = "call", .loop = loop}, call, site);
                               }),
                               value);
}

// As CallOn, for a short function that never waits. It needs no fiber: it runs as a callback of
// that loop, where it may use PerLoop::local, but not FiberLocal or anything else that is for
// fibers only. On the caller's own loop it runs at once. Once it is sent, cancelling does nothing.
template <typename F>
internal::ResultOf<F> QuickCallOn(size_t loop, F&& function) {
  if (loop >= Runtime::Current().loop_count())
    return InvalidInput("QuickCallOn: there is no such loop");
  std::optional<internal::ValueOf<F>> value;
  auto call = [&] { return internal::Store(internal::Call(function), value); };
  return internal::Assemble<F>(internal::CallInRemoteCallback(loop, call), value);
}

// Runs `function` in a fiber on every loop at once, so it must be safe to call from several
// threads. The first failure cancels the rest. If it has a value, the result is a vector of them,
// by loop.
template <typename F>
auto CallOnAll(const F& function, std::source_location site = std::source_location::current()) {
  using Value = internal::ValueOf<const F>;
  std::vector<std::optional<Value>> values(Runtime::Current().loop_count());
  absl::Status status = CheckCancelled();
  auto spawn_all = [&](Scope& scope) {
    for (size_t loop = 0; loop < values.size(); ++loop) {
      auto call = [&, loop] { return internal::Store(internal::Call(function), values[loop]); };
      WEFT_RETURN_IF_ERROR(scope.Spawn({.name = "call", .loop = loop}, call, site));
    }
    return absl::OkStatus();
  };
  if (status.ok()) status = WithScope(spawn_all);
  if constexpr (std::is_same_v<internal::ResultOf<const F>, absl::Status>) {
    return status;
  } else {
    if (!status.ok()) return absl::StatusOr<std::vector<Value>>(std::move(status));
    absl::StatusOr<std::vector<Value>> all(std::in_place);
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): they all succeeded.
    for (std::optional<Value>& value : values) all->push_back(*std::move(value));
    return all;
  }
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

  // The value of the loop that this is called on, by a fiber or a callback.
  T& local() {
    for (size_t loop = 0; !InFiber() && loop < shards_.size(); ++loop) {
      if (&runtime_.loop(loop) == Loop::Current()) return shards_[loop]->value;
    }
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
