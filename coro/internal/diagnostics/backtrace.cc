#include "weft/coro/internal/diagnostics/backtrace.h"

#include <unwind.h>

#include <cstring>

#include "absl/debugging/symbolize.h"
#include "absl/strings/str_format.h"
#include "weft/loop/support/print_raw.h"

extern "C" void weft_context_inspect(const void* suspended, void (*function)(void*),
                                     void* argument);

namespace weft::internal {

struct Unwinder {
  [[gnu::noinline]] static void Run(void* self) {
    _Unwind_Backtrace(Step, self);
    asm volatile("");  // Not a tail call, which would take a frame from the count to skip.
  }

  static _Unwind_Reason_Code Step(_Unwind_Context* context, void* argument) {
    Unwinder& self = *static_cast<Unwinder*>(argument);
    int interrupted = 0;
    const uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
    if (interrupted != 0 && self.from_signal) {  // Everything so far was the handler's.
      self.backtrace.size_ = self.skip = 0;
      self.from_signal = false;
    }
    if (self.skip > 0) return --self.skip, _URC_NO_REASON;
    if (address == 0 || self.backtrace.size_ == self.backtrace.frames_.size())
      return _URC_END_OF_STACK;
    // A return address may already be in the next function.
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    self.backtrace.frames_[self.backtrace.size_++] = reinterpret_cast<void*>(
        address - (interrupted ? 0 : 1));  // NOLINT(performance-no-int-to-ptr)
    return _URC_NO_REASON;
  }

  size_t skip = 2;  // Run, and its caller.
  bool from_signal = false;
  Backtrace backtrace;
};

[[gnu::noinline]] Backtrace Backtrace::Here(bool in_signal_handler) {
  Unwinder unwinder{.from_signal = in_signal_handler};
  Unwinder::Run(&unwinder);
  return unwinder.backtrace;
}

Backtrace Backtrace::Of(const Context& context) {
  Unwinder unwinder;
  if (context.stack_pointer() != nullptr)
    weft_context_inspect(context.stack_pointer(), Unwinder::Run, &unwinder);
  return unwinder.backtrace;
}

std::string_view DescribeFrame(void* address, std::span<char> buffer) {
  const int used = absl::SNPrintF(buffer.data(), buffer.size(), "%p ", address);
  const std::span<char> rest = buffer.subspan(used);
  if (!absl::Symbolize(address, rest.data(), static_cast<int>(rest.size()))) {
    absl::SNPrintF(rest.data(), rest.size(), "(unknown)");
  }
  return buffer.data();
}

void PrintBacktrace(const Backtrace& backtrace) {
  for (void* address : backtrace.frames()) {
    char frame[400];
    char line[sizeof frame + 8];
    absl::SNPrintF(line, sizeof line, "    %s\n", DescribeFrame(address, frame));
    support::PrintRaw(line);
  }
}

}  // namespace weft::internal
