// A suspended flow of control: registers, floating-point modes and C++ exception state. This is the
// bare switch beneath fibers, and needs no loop. ASan, LSan and TSan are told of every switch.
//
//   weft::Context home;
//   weft::Context other(stack, [](void* back) -> weft::Context& { ... }, &home);
//   home.SwitchTo(other);
//
// Threads: a context may be made on any thread. It stays on the one that first switches to it, and
// is destroyed there.
// Lifetime: the stack outlives the context. Destroying a context does not unwind its stack.

#ifndef WEFT_CORO_CONTEXT_H_
#define WEFT_CORO_CONTEXT_H_

#include <cstddef>
#include <span>

#include "absl/base/config.h"

extern "C" void weft_context_switch(void** save, void* resume);

namespace weft {

class Context {
 public:
  // Runs on the new stack, and returns the context to continue with when this one has ended.
  using Entry = Context& (*)(void* argument) noexcept;

  // Stands for whatever is running now.
  Context();
  // Will call `entry` when first switched to.
  Context(std::span<char> stack, Entry entry, void* argument);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();  // NOLINT(performance-trivially-destructible): not under a sanitizer.

  // Suspends this context, which is the running one, until another switches to it.
  void SwitchTo(Context& next) {
    exceptions_ = *thread_exceptions_;
    *thread_exceptions_ = next.exceptions_;
#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
    SanitizedSwitch(next, false);
#else
    weft_context_switch(&stack_pointer_, next.stack_pointer_);
#endif
  }

  // Where a suspended context's frames begin.
  const void* stack_pointer() const { return stack_pointer_; }

 private:
  // The Itanium C++ ABI's __cxa_eh_globals, which the runtime keeps for each thread.
  struct Exceptions {
    void* caught = nullptr;
    unsigned uncaught = 0;
  };

  static void Start(void* self);
  void SanitizedSwitch(Context& next, bool ending);
  void Arrived();

  static inline constinit thread_local Exceptions* thread_exceptions_ = nullptr;

  void* stack_pointer_ = nullptr;  // First, for debuggers.
  Exceptions exceptions_;
  Entry entry_ = nullptr;
  void* argument_ = nullptr;
#if defined(ABSL_HAVE_ADDRESS_SANITIZER)
  const void* stack_ = nullptr;
  size_t stack_size_ = 0;
  void* fake_stack_ = nullptr;
  const void* scanned_fake_stack_ = nullptr;
  Context* came_from_ = nullptr;
#elif defined(ABSL_HAVE_THREAD_SANITIZER)
  void* tsan_fiber_ = nullptr;
  bool ended_ = false;
#endif
};

}  // namespace weft

#endif  // WEFT_CORO_CONTEXT_H_
