#include "weft/coro/internal/fiber/remote_call.h"

#include <utility>

#include "weft/coro/fiber.h"
#include "weft/coro/internal/fiber/runtime_loop.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"
#include "weft/loop/instant.h"

namespace weft::internal {
namespace {

// What both loops touch comes first, in as few cache lines as may be.
class alignas(64) RemoteCall {
 public:
  RemoteCall(size_t loop, absl::FunctionRef<absl::Status()> function)
      : function_(function),
        home_(CurrentLoop()),
        caller_(CurrentFiber()),
        there_(LoopOf(Runtime::Current(), loop)) {}

  absl::Status InCallback() && {
    there_.loop().Post(task_, [this] { Reply(Outcome::Of(function_)); });
    return Await();
  }

  absl::Status InFiber(SpawnSite site) && {
    site_ = site;
    deadline_ = caller_.innermost->deadline;
    inherits_ = caller_.locals != nullptr;
    there_.loop().Post(task_, [this, there = &there_] { Start(*there); });
    const Callback<> on_cancel = [this] { Cancel(caller_.cancel_reason()); };
    caller_.on_cancel = &on_cancel;
    return Await();
  }

 private:
  struct Runner {
    absl::Status operator()() const { return call->function_(); }
    RemoteCall* call;
  };

  absl::Status Await() {
    caller_.scheduler.Park(caller_, "a call on another loop");
    return std::move(outcome_).ReturnOrRethrow();
  }

  void Start(Scheduler& there) {
    Runner run{this};
    Fiber* fiber = there.TryCreate(Closure::Of(run), RunFiber);
    if (fiber == nullptr) {
      Outcome made = Outcome::Of([&] {
        WEFT_ASSIGN_OR_RETURN(fiber, there.Create(0, Closure::Of(run), RunFiber, false));
        return absl::OkStatus();
      });
      if (!made.ok()) return Reply(std::move(made));
    }
    fiber->parent = &caller_;
    fiber->identity.SetName("call");
    fiber->identity.site = site_;
    fiber->root.deadline = deadline_;
    if (inherits_) {  // The caller is parked, so these hold still.
      fiber->locals = caller_.locals;
      fiber->meter = caller_.meter;
    }
    there.Admit(*(callee_ = fiber));
  }

  static Context& RunFiber(void* record) noexcept {
    Fiber& self = *static_cast<Fiber*>(record);
    RemoteCall& call = *static_cast<Runner*>(self.closure)->call;
    call.Reply(self.scheduler.Run(self));
    return self.scheduler.Exit(self);
  }

  // The other loop's last touch, unless a cancellation is on its way.
  void Reply(Outcome outcome) {
    if (!outcome.ok()) outcome_ = std::move(outcome);
    callee_ = nullptr;
    home_.Post(task_, [this] { OnAnswer(); });
  }

  // Posts keep their order, so this comes after Start. It is answered too, as it points into this.
  void Cancel(CancelReason reason) {
    ++answers_due_;
    there_.loop().Post(cancel_task_, [this, reason] {
      if (callee_ != nullptr) internal::Cancel(*callee_, callee_->root, reason);
      home_.Post(cancel_task_, [this] { OnAnswer(); });
    });
  }

  void OnAnswer() {
    if (--answers_due_ > 0) return;
    caller_.on_cancel = nullptr;
    caller_.scheduler.MakeReady(caller_);
  }

  Task task_;
  const absl::FunctionRef<absl::Status()> function_;
  Loop& home_;
  Fiber& caller_;
  Fiber* callee_ = nullptr;  // The other loop's.
  Instant deadline_;
  bool inherits_ = false;
  SpawnSite site_ = std::source_location();
  Outcome outcome_;

  Scheduler& there_;
  int answers_due_ = 1;  // The caller's loop's.
  Task cancel_task_;
};

// As CheckCancelled, but it reads the clock only if there is a deadline.
absl::Status Begin() { return Deadline() == Instant::Never() ? BeginWait() : CheckCancelled(); }

}  // namespace

absl::Status CallInRemoteFiber(size_t loop, absl::FunctionRef<absl::Status()> function,
                               std::source_location site) {
  WEFT_RETURN_IF_ERROR(Begin());
  return RemoteCall(loop, function).InFiber(site);
}

absl::Status CallInRemoteCallback(size_t loop, absl::FunctionRef<absl::Status()> function) {
  WEFT_RETURN_IF_ERROR(Begin());
  if (loop != CurrentLoopIndex()) return RemoteCall(loop, function).InCallback();
  // With no current fiber, so that a function which waits is refused on this loop too.
  Fiber* const caller = std::exchange(current_fiber, nullptr);
  Outcome outcome = Outcome::Of(function);
  current_fiber = caller;
  return std::move(outcome).ReturnOrRethrow();
}

}  // namespace weft::internal
