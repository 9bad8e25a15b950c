// A fiber's record, which usually lives at the top of its own stack, and its chain of cancel
// blocks.
//
// Whoever spawns a fiber fills the record in. From its launch on, only its loop's thread touches
// it, except where a field says otherwise.

#ifndef WEFT_CORO_INTERNAL_SCHEDULER_FIBER_RECORD_H_
#define WEFT_CORO_INTERNAL_SCHEDULER_FIBER_RECORD_H_

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "weft/coro/context.h"
#include "weft/coro/internal/scheduler/brief_mutex.h"
#include "weft/coro/internal/scheduler/identity.h"
#include "weft/coro/stack.h"
#include "weft/loop/callback.h"
#include "weft/loop/instant.h"
#include "weft/loop/loop.h"
#include "weft/queue/list.h"
#include "weft/queue/require.h"

namespace weft {
class Scope;
}

namespace weft::internal {

class Scheduler;
struct Children;
struct Fiber;
struct LocalSlot;
struct Meter;

// A fiber's FiberLocal values, one for each key, up to a null key. Immutable, so fibers share it.
using Locals = std::shared_ptr<const LocalSlot[]>;

enum class CancelReason : uint8_t { kNone, kCancelled, kTimedOut };

// One Timeout, Shield, CancelOn or scope. A fiber's blocks form a chain, as they do on its stack.
struct CancelBlock {
  CancelBlock* outer = nullptr;
  CancelBlock* inner = nullptr;
  Children* children = nullptr;               // A scope's, which are cancelled along with it.
  Instant deadline = Instant::Never();        // The earliest that applies here.
  CancelReason reason = CancelReason::kNone;  // Set once, from this block or one around it.
  bool shield = false;
  bool absolute = false;  // A shield that even CancelThroughShields respects.
};

// The tasks by which other threads reach a fiber.
struct Posts {
  explicit Posts(Loop& home) : loop(home) {}

  Loop& loop;                         // The fiber's.
  Task start;                         // From the spawner.
  Task cancel;                        // From the scope, under its mutex.
  Children* offered_among = nullptr;  // Its scope's, until a loop takes a fiber for kAnyLoop.
};

// Adds up the time for which some fibers of one loop have run. The scheduler tells it when one of
// them begins or ceases to.
struct RunTime {
  void Resume(int64_t now) { nanos -= now; }
  void Pause(int64_t now) { nanos += now; }

  int64_t nanos = 0;
};

struct SiblingTag;
struct AliveTag;
struct ParkedLatelyTag;

// The sibling link belongs to the scope, and if `shared`, is guarded by its mutex.
// debugger.cc relies on the order of the links.
struct Fiber : ListNode<SiblingTag>, ListNode<AliveTag>, ListNode<ParkedLatelyTag> {
  [[gnu::always_inline]] Fiber(Scheduler& home, const Stack& memory, Context::Entry entry)
      : context(entry, this), scheduler(home), stack(memory) {}
  [[gnu::always_inline]] ~Fiber() = default;

  CancelReason cancel_reason() const { return innermost->reason; }

  void Push(CancelBlock& block) {
    block.outer = innermost;
    if (!block.shield) {
      block.reason = innermost->reason;
      block.deadline = std::min(block.deadline, innermost->deadline);
    }
    WEFT_INTERNAL_BEGIN_LINKING
    innermost->inner = &block;
    innermost = &block;
    WEFT_INTERNAL_END_LINKING
  }

  void Pop(CancelBlock& block);

  Context context;
  Scheduler& scheduler;
  CancelBlock* innermost = &root;
  // Set while it is parked in a wait that reacts to cancellation. Called at most once.
  const Callback<>* on_cancel = nullptr;
  const char* waiting_for = nullptr;  // Null unless it is parked.
  bool has_io_result = false;         // It is ready because an operation completed.
  bool is_in_block = false;           // The record is in one of RecordBlocks, not on the stack.
  uint16_t waits = 0;   // How often it has parked other than to yield. It wraps around.
  uint32_t number = 0;  // Among those that its loop has started.
  Fiber* next_ready = nullptr;
  Instant waiting_since;

  CancelBlock root;
  Fiber* next_to_cancel = nullptr;
  Locals locals;
  Meter* meter = nullptr;
  RunTime* stopwatch = nullptr;  // A Stopwatch, which runs while this fiber does.
  Stack stack;
  Scope* owner = nullptr;  // Dereferenced only in scope.cc. Null for a main fiber.
  void* closure = nullptr;
  absl::Status (*run)(void* closure) = nullptr;
  std::optional<Posts> shared;  // Set if its scope, or whoever spawned it, is on another thread.
  const Fiber* parent = nullptr;
  Identity identity;
};

// The fibers of one scope.
struct Children {
  // Spawned from the scope's loop, and running on it, so they need no lock.
  List<Fiber, SiblingTag> own;

  BriefMutex mutex;  // Guards the rest.
  List<Fiber, SiblingTag> shared;
  size_t offered = 0;                                // Those that no loop has taken yet.
  CancelReason shared_reason = CancelReason::kNone;  // What a new shared child starts with.
};

// Null in a loop's callbacks and on plain threads. Not inline, or a shared library built with
// -fvisibility=hidden would get its own copy.
extern constinit thread_local Fiber* current_fiber;

inline Fiber& CurrentFiber() {
  WEFT_REQUIRE(
      current_fiber != nullptr,
      "this call needs a fiber: a loop callback, a pool job or a plain thread cannot make it");
  return *current_fiber;
}

inline void Fiber::Pop(CancelBlock& block) {
  WEFT_REQUIRE(this == current_fiber && innermost == &block,
               "timeouts, shields and scopes end on their own fiber, innermost first");
  innermost = block.outer;
  innermost->inner = nullptr;
}

// Cancels `block` and everything beneath it, up to any shields. On the fiber's loop.
void Cancel(Fiber& fiber, CancelBlock& block, CancelReason reason);

// The kinds of wait that a timeout's message names. Other calls add a name or an address
// themselves.
enum class WaitKind : uint8_t { kUnnamed, kChannel, kSemaphore, kEvent, kCondition, kTopic, kPool };

// It allocates nothing.
absl::Status ErrorFor(CancelReason reason, WaitKind kind = WaitKind::kUnnamed);
inline absl::Status StatusOf(CancelReason reason) {
  return reason == CancelReason::kNone ? absl::OkStatus() : ErrorFor(reason);
}

inline int ErrnoOf(CancelReason reason) {
  return reason == CancelReason::kTimedOut ? ETIMEDOUT : ECANCELED;
}

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SCHEDULER_FIBER_RECORD_H_
