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
#include <cstring>
#include <span>

#include "absl/base/config.h"

#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
#define WEFT_INTERNAL_SANITIZED 1
#endif

extern "C" void* weft_context_make(void* top, void* (*start)(void*), void* argument) noexcept;
extern "C" void weft_context_switch(void** save, void* resume) noexcept;

namespace weft {

class Context {
 public:
  // Runs on the new stack, and returns the context to continue with when this one has ended.
  using Entry = Context& (*)(void* argument) noexcept;

  // Stands for whatever is running now.
  Context();
  // Will call `entry` when first switched to.
  Context(std::span<char> stack, Entry entry, void* argument) : Context(entry, argument) {
    SetStack(stack);
  }
  // The same, for one that is given its stack later, but before it is first switched to.
  Context(Entry entry, void* argument) : entry_(entry), argument_(argument) {}
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
#ifdef WEFT_INTERNAL_SANITIZED
  ~Context();
#endif

  void SetStack(std::span<char> stack) {
    stack_pointer_ = weft_context_make(stack.data() + stack.size(), Start, this);
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
    stack_ = stack.data();
    stack_size_ = stack.size();
#endif
  }

  // Suspends this context, which is the running one, until another switches to it.
  void SwitchTo(Context& next) {
    Exceptions* const current = thread_exceptions_;
    std::memcpy(&exceptions_, current, sizeof(Exceptions));  // One move, padding and all.
    std::memcpy(current, &next.exceptions_, sizeof(Exceptions));
#ifdef WEFT_INTERNAL_SANITIZED
    SanitizedSwitch(next, false);
#else
    weft_context_switch(&stack_pointer_, next.stack_pointer_);
#endif
  }

  Entry entry_point() const { return entry_; }
  // Where a suspended context's frames begin. Null while it has no stack.
  const void* stack_pointer() const { return stack_pointer_; }

 private:
  // The Itanium C++ ABI's __cxa_eh_globals, which the runtime keeps for each thread.
  struct Exceptions {
    void* caught = nullptr;
    unsigned uncaught = 0;
  };

  static void* Start(void* self);
  void SanitizedSwitch(Context& next, bool ending);
  void Arrived();

  static constinit thread_local Exceptions* thread_exceptions_;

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
