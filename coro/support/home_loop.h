// Brings calls to the loop that owns a connection, so that its state needs no lock and a handler
// may use it from anywhere.

#ifndef WEFT_CORO_SUPPORT_HOME_LOOP_H_
#define WEFT_CORO_SUPPORT_HOME_LOOP_H_

#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "weft/coro/fiber.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/loop/loop.h"

namespace weft::support {

class HomeLoop {
 public:
  // On the home loop. Calls from elsewhere run in fibers of `scope`, which outlives them.
  void Enter(Scope& scope) { scope_ = &scope; }
  Scope& scope() const { return *scope_; }

  // Calls `function`, which returns absl::Status or absl::StatusOr, on the home loop. The caller's
  // timeouts and cancellation apply to it, as they would if the caller were on that loop.
  template <typename F>
  std::invoke_result_t<F> Run(F function) const {
    if (Loop::Current() == loop_) [[likely]]
      return function();
    std::optional<std::invoke_result_t<F>> result;
    WEFT_RETURN_IF_ERROR(Visit([&] { result.emplace(function()); }));
    return *std::move(result);  // NOLINT(bugprone-unchecked-optional-access): Visit succeeded.
  }

  // One whose home is the caller's loop, and that uses the same scope.
  HomeLoop CopyHere() const {
    HomeLoop copy;
    copy.scope_ = scope_;
    return copy;
  }

  // When one connection is used on several loops in turn.
  void MoveHere() {
    loop_ = &CurrentLoop();
    index_ = CurrentLoopIndex();
  }

 private:
  absl::Status Visit(absl::FunctionRef<void()> function) const;

  Loop* loop_ = &CurrentLoop();
  size_t index_ = CurrentLoopIndex();
  Scope* scope_ = nullptr;
};

}  // namespace weft::support

#endif  // WEFT_CORO_SUPPORT_HOME_LOOP_H_
