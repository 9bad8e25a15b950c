#include "weft/coro/internal/diagnostics/debugger.h"

#include <unistd.h>

#include <cstddef>
#include <mutex>

#include "weft/coro/internal/scheduler/fiber_record.h"

namespace weft::internal {

// The script reads these as 64-bit words, in this order. Raise `version` when that changes.
struct DebuggerTable {
  uint64_t version = 2;
  DebuggerEntry* loops = nullptr;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Winvalid-offsetof"
  uint64_t alive_link = sizeof(ListNode<>);
  uint64_t stack_pointer = offsetof(Fiber, context);
  uint64_t parent = offsetof(Fiber, parent);
  uint64_t waiting_for = offsetof(Fiber, waiting_for);
  uint64_t name = offsetof(Fiber, identity.name);
  uint64_t site_text = offsetof(Fiber, identity.site.text);
  uint64_t site_line = offsetof(Fiber, identity.site.line);
#pragma GCC diagnostic pop
};

extern "C" {
[[gnu::used, gnu::visibility("default")]] constinit DebuggerTable weft_debugger;
}

namespace {
constinit std::mutex table_mutex;
}  // namespace

DebuggerEntry::DebuggerEntry(uint64_t index, const void* fibers) : index_(index), fibers_(fibers) {
  const std::lock_guard lock(table_mutex);
  DebuggerEntry** last = &weft_debugger.loops;
  while (*last != nullptr) last = &(*last)->next_;
  *last = this;
}

DebuggerEntry::~DebuggerEntry() {
  const std::lock_guard lock(table_mutex);
  DebuggerEntry** link = &weft_debugger.loops;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
}

void DebuggerEntry::SetThread() {
  if (running_ != nullptr) return;
  thread_ = gettid();
  running_ = &current_fiber;
}

}  // namespace weft::internal
