// Every fiber belongs to a scope, which does not end until they all have. For a fixed set of
// fibers, All and Race in "weft/coro/combine.h" are simpler.
//
//   std::vector<Page> pages(urls.size());  // Declared outside the body, so children may borrow it.
//   absl::Status status = weft::WithScope([&](weft::Scope& scope) -> absl::Status {
//     for (size_t i = 0; i < urls.size(); ++i) {
//       WEFT_RETURN_IF_ERROR(scope.Spawn([&, i] { return Fetch(urls[i], pages[i]); }));
//     }
//     return absl::OkStatus();
//   });
//
// Threads: WithScope needs a fiber. Spawn and Cancel may be called from anywhere, until it returns.
// Lifetime: children outlive the body's own variables. They may borrow only the scope and what is
// declared outside the body.

#ifndef WEFT_CORO_SCOPE_H_
#define WEFT_CORO_SCOPE_H_

#include <atomic>
#include <cstddef>
#include <exception>
#include <limits>
#include <memory>
#include <mutex>
#include <source_location>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/context.h"
#include "weft/coro/internal/scheduler/brief_mutex.h"
#include "weft/coro/internal/scheduler/closure.h"
#include "weft/coro/internal/scheduler/fiber_record.h"
#include "weft/coro/internal/scheduler/outcome.h"
#include "weft/loop/instant.h"
#include "weft/loop/loop.h"

namespace weft {

class Runtime;
class Spreader;
class Waiter;

namespace internal {
// As if the calling child had ended by throwing this.
void FailScope(Scope& scope, std::exception_ptr exception);
// Whether the calling fiber has nearly as much stack left as a new one would.
bool HasFreshStack();
// Not inline, so that the function's frame never becomes part of its caller's.
absl::Status YieldAndCall(absl::FunctionRef<absl::Status()> function);
}  // namespace internal

// The spawner's loop. Outside the scope's Runtime, the scope's own.
inline constexpr size_t kCurrentLoop = std::numeric_limits<size_t>::max();
// The one with the fewest fibers.
inline constexpr size_t kLeastLoadedLoop = kCurrentLoop - 1;
// For work that computes: another loop if one is free, and otherwise the first that becomes free,
// which may be the spawner's. The hand-over costs a few microseconds. Until then the fiber is in no
// dump, and it is the spawner's loop that needs room for it. If the spawner is not a fiber of the
// scope's Runtime, this is kCurrentLoop.
inline constexpr size_t kAnyLoop = kCurrentLoop - 2;

struct SpawnOptions {
  // For dumps and reports. Its first 47 bytes are copied.
  std::string_view name;
  // A number below Runtime::loop_count(), or one of the constants above.
  size_t loop = kCurrentLoop;
  // 0 means the Runtime's default.
  size_t stack_size = 0;
  // For a fiber that will mostly wait: it starts at the very top of its stack, and so touches the
  // fewest pages. Others start at varying offsets, which makes switching among them quicker.
  bool packed = false;
  // A fiber for the spawner's loop goes ahead of those that are ready, so that it finds what the
  // spawner has just made in the CPU's cache. So that the others are not starved, this is ignored
  // until one of them has run since the last fiber went first.
  bool goes_first = false;
};

class Scope final {
 public:
  // Starts a fiber that runs `function`, which returns absl::Status or void. It never switches. It
  // fails, and starts nothing, at the fiber limit or if there is no memory for a stack. The child
  // inherits the cancellation and timeouts around the scope, not those inside the body. In a
  // cancelled scope it still runs, already cancelled.
  template <typename F>
  absl::Status Spawn(const SpawnOptions& options, F function,
                     internal::SpawnSite site = std::source_location::current()) {
    return SpawnClosure(options, internal::Closure::Of(function), site);
  }
  template <typename F>
  absl::Status Spawn(F function, internal::SpawnSite site = std::source_location::current()) {
    return SpawnClosure({}, internal::Closure::Of(function), site);
  }

  // Cancels the body and all children. That is not an error: WithScope then returns OK, unless one
  // of them fails for a reason of its own.
  void Cancel();

  Runtime& runtime() const;
  // Whether the calling fiber is this scope's body or child, and has opened no other since.
  bool IsInnermost() const;

 private:
  template <typename Body>
  friend absl::Status WithScope(Body&& body);
  friend void internal::FailScope(Scope&, std::exception_ptr);
  friend class Spreader;
  using Lock = std::unique_lock<internal::BriefMutex>;

  static absl::Status Run(absl::FunctionRef<absl::Status(Scope&)> body);
  // The entry of every child.
  static Context& RunFiber(void* record) noexcept;
  static Context& RunOffered(void* record) noexcept;
  [[gnu::always_inline]] static inline Context& EndFiber(internal::Fiber& self,
                                                         internal::Outcome outcome);

  [[gnu::always_inline]] inline Scope();
  [[gnu::always_inline]] inline ~Scope();

  absl::Status SpawnClosure(const SpawnOptions& options, const internal::Closure& closure,
                            internal::SpawnSite site);
  absl::Status SpawnAnywhere(const SpawnOptions& options, const internal::Closure& closure,
                             internal::SpawnSite site);
  // The calling fiber's own loop leaves the child to the others until `not_here_before`. The result
  // says whether one of them was free.
  absl::StatusOr<bool> Offer(const SpawnOptions& options, const internal::Closure& closure,
                             internal::SpawnSite site, Instant not_here_before);
  [[gnu::always_inline]] inline void Adopt(internal::Fiber& child, std::string_view name,
                                           internal::SpawnSite site);
  internal::Scheduler* ChooseScheduler(size_t loop) const;
  void OnSharedExit(internal::Fiber& child);
  void Fail(internal::Outcome outcome, bool was_cancelled);
  void CancelAndUnlock(Lock& lock, internal::CancelReason reason);
  [[gnu::always_inline]] inline void JoinOwn();
  void JoinAll();

  internal::Children children_;

  // For the scope's own loop.
  internal::Fiber& parent_;
  internal::CancelBlock block_{.children = &children_};
  internal::RunTime* const stopwatch_ = parent_.stopwatch;  // It times these children too.
  bool parent_parked_ = false;

  // Set before another thread first uses the scope, so that joining takes the lock.
  std::atomic<bool> shared_ = false;
  // The mutex of `children_` guards the rest.
  Waiter* joiner_ = nullptr;
  Task cancel_task_;
  bool cancel_posted_ = false;
  bool cancel_requested_ = false;
  internal::Outcome failure_;
  absl::Status cancellation_;  // The first status that only reported being cancelled.
};

// Calls `body(scope)`, which returns absl::Status or void, then waits for the scope's children. The
// first error or exception of any of them cancels the rest, and is returned or rethrown once all
// have ended. Later ones are logged. When cancelled from outside it still waits for every child.
template <typename Body>
absl::Status WithScope(Body&& body) {
  return Scope::Run([&body](Scope& scope) { return internal::CallForStatus(body, scope); });
}

}  // namespace weft

#endif  // WEFT_CORO_SCOPE_H_
