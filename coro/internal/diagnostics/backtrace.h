// Backtraces of running and parked fibers, from the unwind tables, so they need no frame pointers.
// Everything here may be used in a signal handler.

#ifndef WEFT_CORO_INTERNAL_DIAGNOSTICS_BACKTRACE_H_
#define WEFT_CORO_INTERNAL_DIAGNOSTICS_BACKTRACE_H_

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include "weft/coro/context.h"

namespace weft::internal {

class Backtrace {
 public:
  // Of the caller. In a signal handler, of the code that the signal interrupted.
  static Backtrace Here(bool in_signal_handler = false);
  // Of a context that is suspended, on its own thread.
  static Backtrace Of(const Context& context);

  // Each is an address inside the instruction that was running or calling.
  std::span<void* const> frames() const { return {frames_.data(), size_}; }

 private:
  friend struct Unwinder;

  std::array<void*, 48> frames_;
  size_t size_ = 0;
};

// "0x55d1c2 weft::Sleep()", in `buffer`.
std::string_view DescribeFrame(void* address, std::span<char> buffer);

// Writes to standard error, without a lock or an allocation.
void PrintBacktrace(const Backtrace& backtrace);

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_DIAGNOSTICS_BACKTRACE_H_
