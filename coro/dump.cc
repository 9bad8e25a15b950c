#include "weft/coro/dump.h"

#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "weft/coro/cancel.h"
#include "weft/coro/event.h"
#include "weft/coro/internal/diagnostics/backtrace.h"
#include "weft/coro/internal/fiber/runtime_loop.h"
#include "weft/coro/runtime.h"
#include "weft/coro/signals.h"
#include "weft/coro/standard_streams.h"
#include "weft/coro/status.h"
#include "weft/loop/support/format.h"

namespace weft {
namespace {

using internal::Backtrace;
using internal::Fiber;

// The addresses only identify fibers, which may have ended by the time this is read.
struct FiberState {
  const void* address;
  const void* parent;
  size_t loop;
  internal::Identity identity;
  const char* activity;
  const char* waiting_for;
  absl::Duration waited;
  bool cancelled;
  std::vector<void*> frames;
};

// Shared with a loop that may answer too late.
struct LoopState {
  std::vector<FiberState> fibers;
  Event taken;
};

std::vector<FiberState> Snapshot(internal::Scheduler& scheduler, size_t max_backtraces) {
  const Instant now = scheduler.loop().Now();
  std::vector<FiberState> states;
  for (const Fiber& fiber : scheduler.fibers()) {
    const bool running = &fiber == internal::current_fiber;
    const bool parked = fiber.waiting_for != nullptr;
    states.push_back({.address = &fiber,
                      .parent = fiber.parent,
                      .loop = scheduler.index(),
                      .identity = fiber.identity,
                      .activity = running ? "running" : "ready",
                      .waiting_for = parked ? fiber.waiting_for : nullptr,
                      .waited = now - fiber.waiting_since,
                      .cancelled = fiber.cancel_reason() != internal::CancelReason::kNone});
    if (states.size() > max_backtraces) continue;
    const Backtrace backtrace = running ? Backtrace::Here() : Backtrace::Of(fiber.context);
    states.back().frames.assign(backtrace.frames().begin(), backtrace.frames().end());
  }
  return states;
}

class Printer {
 public:
  explicit Printer(std::string& out) : out_(out) {}

  // It does not recurse, as the tree may be deep. Roots come first; what is left after them has
  // a parent that ended, or whose address was reused, between two loops' snapshots.
  void PrintTree(const std::vector<FiberState>& fibers) {
    std::unordered_map<const void*, std::vector<size_t>> children;
    for (size_t i = 0; i < fibers.size(); ++i) children[fibers[i].parent].push_back(i);
    std::vector<bool> printed(fibers.size());
    std::vector<std::pair<size_t, size_t>> pending;
    for (size_t i = fibers.size(); i-- > 0;) pending.emplace_back(i, 0);
    for (const size_t root : children[nullptr]) pending.emplace_back(root, 0);
    while (!pending.empty()) {
      const auto [index, depth] = pending.back();
      pending.pop_back();
      if (printed[index]) continue;
      printed[index] = true;
      Print(fibers[index], std::string(2 * std::min<size_t>(depth, 32), ' '));
      const auto found = children.find(fibers[index].address);
      if (found == children.end()) continue;
      for (auto child = found->second.rbegin(); child != found->second.rend(); ++child) {
        pending.emplace_back(*child, depth + 1);
      }
    }
  }

 private:
  void Print(const FiberState& fiber, const std::string& indent) {
    char buffer[1024];
    const std::string state = fiber.waiting_for == nullptr
                                  ? fiber.activity
                                  : support::Format("waiting for %s, %.3f s", fiber.waiting_for,
                                                    absl::ToDoubleSeconds(fiber.waited));
    out_ += support::Format("%sfiber %p %s on loop %d: %s%s\n", indent, fiber.address,
                            fiber.identity.Describe(buffer), fiber.loop, state,
                            fiber.cancelled ? ", cancelled" : "");
    if (fiber.frames.empty()) return;
    const auto [first, is_new] = first_with_stack_.emplace(fiber.frames, fiber.address);
    if (!is_new) {
      out_ += support::Format("%s  | the same stack as %p\n", indent, first->second);
      return;
    }
    for (void* address : fiber.frames) {
      std::string& text = symbols_[address];
      if (text.empty()) text = internal::DescribeFrame(address, buffer);
      out_ += support::Format("%s  | %s\n", indent, text);
    }
  }

  std::string& out_;
  std::unordered_map<void*, std::string> symbols_;
  std::map<std::vector<void*>, const void*> first_with_stack_;
};

std::string Format(const std::vector<FiberState>& fibers, size_t loops, std::string_view stuck) {
  std::string out = support::Format("%d fibers on %d loops\n%s", fibers.size(), loops, stuck);
  Printer(out).PrintTree(fibers);
  return out;
}

}  // namespace

std::string DumpStoppedFibers(const Runtime& runtime) {
  std::vector<FiberState> fibers;
  for (size_t index = 0; index < runtime.loop_count(); ++index) {
    runtime.loop(index).RequireOwnThread();
    std::ranges::move(Snapshot(internal::LoopOf(runtime, index), DumpOptions().max_backtraces),
                      std::back_inserter(fibers));
  }
  return Format(fibers, runtime.loop_count(), "");
}

std::string DumpFibers(const DumpOptions& options) {
  const Shield shield;
  const Runtime& runtime = Runtime::Current();
  std::vector<std::shared_ptr<LoopState>> loops;
  for (size_t index = 0; index < runtime.loop_count(); ++index) {
    auto take = [&scheduler = internal::LoopOf(runtime, index), limit = options.max_backtraces,
                 state = loops.emplace_back(std::make_shared<LoopState>())] {
      state->fibers = Snapshot(scheduler, limit);
      state->taken.Set();
    };
    internal::LoopOf(runtime, index).IsCurrent() ? take() : runtime.loop(index).Post(take);
  }

  std::string stuck;
  std::vector<FiberState> fibers;
  const Timeout patience(options.patience);
  for (size_t index = 0; index < loops.size(); ++index) {
    if (loops[index]->taken.Wait().ok() || loops[index]->taken.is_set()) {
      std::ranges::move(loops[index]->fibers, std::back_inserter(fibers));
    } else {
      stuck += support::Format("loop %d is stuck, so its %d fibers are not shown\n", index,
                               internal::LoopOf(runtime, index).fiber_count());
    }
  }
  return Format(fibers, loops.size(), stuck);
}

absl::Status DumpFibersOnSignal(int signal) {
  Signals signals;
  WEFT_RETURN_IF_ERROR(signals.Watch({signal}));
  for (;;) {
    WEFT_RETURN_IF_ERROR(signals.Next().status());
    // There is nowhere else to report a failure, and it must not end the program.
    const auto out = OpenSharedStream(STDERR_FILENO);
    if (out.ok()) (*out)->WriteAll(DumpFibers()).IgnoreError();
  }
}

}  // namespace weft
