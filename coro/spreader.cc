#include "weft/coro/spreader.h"

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "absl/time/time.h"
#include "weft/coro/fiber.h"
#include "weft/coro/internal/fiber/offers.h"
#include "weft/coro/internal/fiber/runtime_loop.h"
#include "weft/coro/internal/fiber/work_cost.h"
#include "weft/coro/internal/scheduler/meter.h"
#include "weft/coro/internal/scheduler/stopwatch.h"
#include "weft/coro/runtime.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/loop/instant.h"
#include "weft/loop/timer.h"

namespace weft {

using internal::WorkCost;

// One call's work, and the records that learn from it.
struct Spreader::Piece {
  // Calls `work`, and notes what that took.
  [[gnu::noinline]] absl::Status RunTimed() const {
    internal::Stopwatch stopwatch;
    absl::Status status = work();
    const int64_t nanos = stopwatch.StopAndReadNanos();
    const Instant now = internal::CurrentFiber().scheduler.phase_start();  // Near enough.
    kind.NotePiece(nanos, stopwatch.bound_calls(), now);
    if (&closest != &kind) closest.NotePiece(nanos, stopwatch.bound_calls(), now);
    return status;
  }

  absl::FunctionRef<absl::Status()> work;
  WorkCost& kind;
  WorkCost& closest;  // The detail's, if that is being told apart, or else the kind's.
};

// Chooses which of one loop's cheap pieces to time. Timing costs a tenth of the cheapest request,
// so it is done for the first in each phase, and for one in 31 of the rest.
struct alignas(64) Spreader::Sampler {
  bool IsDue(Instant phase) {
    ++pieces;
    return std::exchange(last_phase, phase) != phase || pieces % 31 == 0;
  }
  bool HasCheapWork(Instant now) const {
    return pieces > 0 && now < last_phase + internal::kLately;
  }

  Instant last_phase = Instant::Past();
  uint64_t pieces = 0;
};

Spreader::Spreader(size_t stack_size) : stack_size_(stack_size) {
  const size_t loops = Runtime::Current().loop_count();
  if (loops == 1) return;
  costs_ = std::make_unique<WorkCost[]>(kKinds + kDetails);
  samplers_ = std::make_unique<Sampler[]>(loops);
}

Spreader::~Spreader() = default;

absl::Status Spreader::Run(size_t kind, absl::FunctionRef<absl::Status()> work,
                           std::string_view detail) {
  if (costs_ == nullptr) return work();
  const internal::Scheduler& here = internal::CurrentFiber().scheduler;
  Sampler& sampler = samplers_[here.index()];
  WorkCost& cost = costs_[kind % kKinds];
  const bool tells_details_apart = cost.is_worth_moving() && cost.IsMixed(here.phase_start());
  const Piece piece{work, cost, tells_details_apart ? CostOfDetail(kind, detail) : cost};
  // Simulated work takes no time. So that a test meets what production will, some moves by chance.
  const bool is_picked = here.pick() && here.pick()(4) == 3;
  // Moved work needs more fibers here for its calls back, so it stays if those may run out.
  if ((piece.closest.is_worth_moving() || is_picked) && !here.is_half_full())
    return RunAnywhere(piece, sampler);
  const bool is_sampled = sampler.IsDue(here.phase_start());
  return is_sampled || cost.is_suspect() ? piece.RunTimed() : work();
}

WorkCost& Spreader::CostOfDetail(size_t kind, std::string_view detail) const {
  const size_t key = kind + std::hash<std::string_view>()(detail);
  WorkCost& cost = costs_[kKinds + key % kDetails];
  cost.StandFor(key, costs_[kind % kKinds]);
  return cost;
}

[[gnu::noinline]] absl::Status Spreader::RunAnywhere(const Piece& piece,
                                                     const Sampler& sampler) const {
  WorkCost& cost = piece.closest;
  internal::RuntimeLoop& here = internal::RuntimeLoop::Of(internal::CurrentFiber());
  const Instant now = Now();
  Instant not_here_before = now;
  if (cost.IsMixed(now)) {
    // The other loops may be doing brief pieces, and this one may turn out to be long.
    not_here_before = here.seat().WhenOthersCountAsHeld(now);
  } else if (sampler.HasCheapWork(now)) {
    not_here_before = now + cost.Patience();
  }
  std::optional<absl::Status> result;
  internal::Queueing queueing;  // A LoadShedder sees the work that waits for a loop.
  auto run = [&] {
    const std::shared_ptr<internal::Meter> meter = queueing.End();
    // Only the first move counts. A later one might lead back to the loop that admitted the work.
    size_t nowhere = SIZE_MAX;
    if (meter != nullptr && !here.IsCurrent())
      meter->moved_to.compare_exchange_strong(nowhere, CurrentLoopIndex());
    result = CheckCancelled();
    if (result->ok()) result = piece.RunTimed();
  };
  Timer out_of_patience;
  WithScope([&](Scope& scope) {
    const SpawnOptions options{.name = "spread work", .stack_size = stack_size_};
    const absl::StatusOr<bool> handed_over = scope.Offer(
        options, internal::Closure::Of(run), std::source_location::current(), not_here_before);
    if (!handed_over.ok()) return;
    cost.NoteOffer(*handed_over);
    if (*handed_over || not_here_before <= now) return;
    out_of_patience.StartAt(here.loop(), not_here_before, [&here] { here.seat().LookSoon(); });
  }).IgnoreError();
  if (result) return *std::move(result);
  queueing.End();
  return piece.work();  // There was no memory for a fiber.
}

}  // namespace weft
