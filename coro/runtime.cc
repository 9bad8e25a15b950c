#include "weft/coro/runtime.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/internal/diagnostics/watchdog.h"
#include "weft/coro/internal/fiber/loop_threads.h"
#include "weft/coro/internal/fiber/runtime_loop.h"
#include "weft/coro/status.h"
#include "weft/threadpool/cores.h"

namespace weft {
internal::RuntimeLoop& internal::LoopOf(const Runtime& runtime, size_t index) {
  WEFT_REQUIRE(index < runtime.loop_count(), "there is no loop with that number");
  return *runtime.loops_[index];
}

absl::Status Runtime::Run(const RuntimeOptions& options, absl::FunctionRef<absl::Status()> main,
                          std::source_location site) {
  WEFT_REQUIRE(Loop::Current() == nullptr, "Runtime::Run would block the loop that calls it");
  if (options.loops > kMaxLoops) {
    return InvalidInput(absl::StrCat(options.loops, " loops are over the limit of ", kMaxLoops));
  }
  internal::LoopThreads threads;
  WEFT_RETURN_IF_ERROR(
      threads.Start(options.loops != 0 ? options.loops : AvailableCores(), options.loop));
  ThreadPool pool(options.pool);
  Runtime runtime(options, threads.loops(), pool);
  if (options.release_idle_stacks) runtime.own_stacks_.KeepAllReady();
  const CoreSet cores = CoreSet::OfThisThread();
  internal::Watchdog watchdog(options.deadlock_threshold);
  const absl::Cleanup stop = [&] {
    watchdog.Stop();
    for (size_t index = 0; index < runtime.loop_count(); ++index) {
      threads.RunOn(index, [&] {
        runtime.loops_[index]->StopWatching();
        runtime.loops_[index]->sweeper().Stop();
        runtime.loops_[index]->seat().Stop();
      });
    }
    threads.StopOthers();
    if (options.pin_loops) cores.ApplyToThisThread();
  };
  std::vector<internal::ThreadWatch*> watches;
  for (size_t index = 0; index < runtime.loop_count(); ++index) {
    absl::Status status;
    threads.RunOn(index, [&] {
      if (options.release_idle_stacks) runtime.loops_[index]->sweeper().Start();
      watches.push_back(&runtime.loops_[index]->WatchThread(options.stall_threshold, watchdog));
      status = watches.back()->Start(options.deadlock_threshold != absl::InfiniteDuration());
      if (options.pin_loops)
        status.Update(ErrnoStatus(cores.Nth(index).ApplyToThisThread(), "pinning a loop"));
    });
    WEFT_RETURN_IF_ERROR(status);
  }
  watchdog.Start(watches);
  return runtime.RunOnFirstLoop(main, site);
}

Runtime& Runtime::Current() {
  return internal::RuntimeLoop::Of(internal::CurrentFiber()).runtime();
}

Runtime::Runtime(RuntimeOptions options, absl::Span<Loop* const> loops, Executor& pool,
                 ReadyOrder* order, StackPool* stacks)
    : options_(std::move(options)), pool_(pool), offers_(std::make_unique<internal::Offers>()) {
  WEFT_REQUIRE(!loops.empty(), "a runtime needs a loop");
  internal::SchedulerOptions each{.stack_size = options_.stack_size,
                                  .max_fibers = options_.max_fibers_per_loop};
  if (order != nullptr) each.pick = [order](size_t ready) { return order->Pick(ready); };
  for (Loop* loop : loops) {
    each.index = loops_.size();
    loops_.push_back(std::make_unique<internal::RuntimeLoop>(
        *this, *loop, stacks != nullptr ? *stacks : own_stacks_, *offers_, each));
  }
}

Runtime::~Runtime() = default;

absl::Status Runtime::RunOnFirstLoop(absl::FunctionRef<absl::Status()> main,
                                     std::source_location site) {
  const Loop::Hold hold(loop(0));
  internal::Outcome outcome;
  WEFT_RETURN_IF_ERROR(StartMain([&]() noexcept { outcome = internal::Outcome::Of(main); }, site));
  while (running_) loop(0).RunOnce();
  return std::move(outcome).ReturnOrRethrow();
}

void Runtime::CancelThroughShields() {
  for (const auto& scheduler : loops_) {
    scheduler->loop().Post([&scheduler = *scheduler] { scheduler.CancelThroughShields(); });
  }
}

double Runtime::LoadOf(size_t index, Instant now) const {
  return internal::LoopOf(*this, index).Load(now);
}

bool Runtime::DoesLongWork(size_t index, Instant now) const {
  return internal::LoopOf(*this, index).seat().DoesLongWork(now);
}

Loop& Runtime::loop(size_t index) const { return internal::LoopOf(*this, index).loop(); }

}  // namespace weft
