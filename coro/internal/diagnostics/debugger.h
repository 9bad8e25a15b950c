// Lets tools/gdb/weft.py find every loop's fibers in a live process or a core file, with nothing
// but the symbol table: `weft_debugger` lists the loops, and says where each field lies.

#ifndef WEFT_CORO_INTERNAL_DIAGNOSTICS_DEBUGGER_H_
#define WEFT_CORO_INTERNAL_DIAGNOSTICS_DEBUGGER_H_

#include <cstdint>

namespace weft::internal {

struct Fiber;

// One loop's entry. The script reads it as five 64-bit words. Any thread.
class DebuggerEntry {
 public:
  // `fibers` is the list of the loop's fibers.
  DebuggerEntry(uint64_t index, const void* fibers);
  DebuggerEntry(const DebuggerEntry&) = delete;
  ~DebuggerEntry();

  // The loop's thread, and its variable that holds the running fiber.
  void SetThread();

 private:
  DebuggerEntry* next_ = nullptr;
  [[maybe_unused]] uint64_t index_;
  [[maybe_unused]] const void* fibers_;
  uint64_t thread_ = 0;
  Fiber* const* running_ = nullptr;
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_DIAGNOSTICS_DEBUGGER_H_
