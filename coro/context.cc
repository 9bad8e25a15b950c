#include "weft/coro/context.h"

#if defined(ABSL_HAVE_ADDRESS_SANITIZER)
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>

#include <algorithm>
#include <bit>
#elif defined(ABSL_HAVE_THREAD_SANITIZER)
#include <sanitizer/tsan_interface.h>

#include <csignal>
#include <vector>
#endif

// For functions that switch or never return: a sanitizer's entry and exit hooks would not pair up.
#ifdef __clang__
#define WEFT_UNINSTRUMENTED \
  __attribute__((disable_sanitizer_instrumentation, no_sanitize("address")))
#else
#define WEFT_UNINSTRUMENTED __attribute__((no_sanitize("address", "thread")))
#endif

// Every Itanium C++ runtime has this, but libc++abi's <cxxabi.h> does not declare it. The label
// avoids a clash with libstdc++'s declaration.
extern "C" void* WeftExceptionGlobals() noexcept __asm__("__cxa_get_globals");

namespace weft {

constinit thread_local Context::Exceptions* Context::thread_exceptions_ = nullptr;

Context::Context() {
  if (thread_exceptions_ == nullptr) {
    thread_exceptions_ = static_cast<Exceptions*>(WeftExceptionGlobals());
  }
#ifdef ABSL_HAVE_THREAD_SANITIZER
  tsan_fiber_ = __tsan_get_current_fiber();
#endif
}

WEFT_UNINSTRUMENTED void* Context::Start(void* self) {
  Context& context = *static_cast<Context*>(self);
#ifdef WEFT_INTERNAL_SANITIZED
  context.Arrived();
#endif
  Context& next = context.entry_(context.argument_);
  *thread_exceptions_ = next.exceptions_;
#ifdef WEFT_INTERNAL_SANITIZED
  context.SanitizedSwitch(next, true);
#endif
  return next.stack_pointer_;
}

#if defined(ABSL_HAVE_ADDRESS_SANITIZER)

namespace {

// To catch use after return, ASan keeps locals on a fake stack, with 11 size classes that each have
// room in proportion to the real stack. LSan scans only that of the context that is running.
void SetScanned(const void*& scanned, const void* fake_stack, size_t real_size) {
  if (scanned == fake_stack) return;
  const size_t size = 11 * std::bit_ceil(std::clamp<size_t>(real_size, 1 << 16, 1 << 20));
  if (scanned != nullptr) __lsan_unregister_root_region(scanned, size);
  if (fake_stack != nullptr) __lsan_register_root_region(fake_stack, size);
  scanned = fake_stack;
}

}  // namespace

Context::~Context() {
  SetScanned(scanned_fake_stack_, nullptr, stack_size_);
  if (stack_ == nullptr) return;
  if (entry_ == nullptr) {
    __lsan_unregister_root_region(stack_, stack_size_);
    return;
  }
  // Frames that never returned are still poisoned.
  const char* const top = static_cast<const char*>(stack_) + stack_size_;
  __asan_unpoison_memory_region(stack_pointer_, top - static_cast<char*>(stack_pointer_));
}

WEFT_UNINSTRUMENTED void Context::SanitizedSwitch(Context& next, bool ending) {
  next.came_from_ = this;
  if (ending) SetScanned(scanned_fake_stack_, fake_stack_ = nullptr, stack_size_);
  __sanitizer_start_switch_fiber(ending ? nullptr : &fake_stack_, next.stack_, next.stack_size_);
  weft_context_switch(&stack_pointer_, next.stack_pointer_);
  Arrived();
}

WEFT_UNINSTRUMENTED void Context::Arrived() {
  Context& from = *came_from_;
  const bool known = from.stack_ != nullptr;
  __sanitizer_finish_switch_fiber(fake_stack_, &from.stack_, &from.stack_size_);
  // LSan scans only the stack that is running, which is no longer the thread's own.
  if (!known) __lsan_register_root_region(from.stack_, from.stack_size_);
  SetScanned(from.scanned_fake_stack_, from.fake_stack_, from.stack_size_);
}

#elif defined(ABSL_HAVE_THREAD_SANITIZER)

namespace {

// TSan's contexts are slow to make. A list shared by threads would order them, and hide races.
struct SpareTsanFibers {
  ~SpareTsanFibers() {
    for (void* fiber : fibers) __tsan_destroy_fiber(fiber);
  }
  std::vector<void*> fibers;
};
thread_local SpareTsanFibers spare;

void* TakeTsanFiber() {
  if (spare.fibers.empty()) return __tsan_create_fiber(0);
  void* const fiber = spare.fibers.back();
  spare.fibers.pop_back();
  return fiber;
}

// TSan holds a signal back until the context that it interrupted next makes a call such as this
// one. A context that switches away may never do that, so none may arrive from here to the switch.
thread_local sigset_t mask_before_switch;

void BlockSignalsForSwitch() {
  sigset_t all;
  sigfillset(&all);
  sigdelset(&all, SIGSEGV);
  pthread_sigmask(SIG_BLOCK, &all, &mask_before_switch);
}

}  // namespace

Context::~Context() {
  if (entry_ == nullptr || tsan_fiber_ == nullptr) return;
  if (ended_ && spare.fibers.size() < 128) {
    spare.fibers.push_back(tsan_fiber_);
  } else {
    __tsan_destroy_fiber(tsan_fiber_);
  }
}

WEFT_UNINSTRUMENTED void Context::SanitizedSwitch(Context& next, bool ending) {
  ended_ = ending;
  if (next.tsan_fiber_ == nullptr) next.tsan_fiber_ = TakeTsanFiber();
  BlockSignalsForSwitch();
  __tsan_switch_to_fiber(next.tsan_fiber_, 0);
  weft_context_switch(&stack_pointer_, next.stack_pointer_);
  Arrived();
}

void Context::Arrived() { pthread_sigmask(SIG_SETMASK, &mask_before_switch, nullptr); }

#endif

}  // namespace weft
